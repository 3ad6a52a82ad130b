// Package manual holds the tests of the Markdown pages: their snippets, commands and links.
package manual
