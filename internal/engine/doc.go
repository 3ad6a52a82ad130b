// Package engine runs the statements of a session, whatever its driver.
//
// A [Call] is a caller's query or batch. It is planned, bound, routed and
// checked, and then read page by page. An [Operation] is the part of that which
// sends bound statements; scans and bulk writes make their own. Whenever a step is
// unsure, the caller's own statement is sent instead.
package engine
