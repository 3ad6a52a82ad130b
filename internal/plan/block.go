package plan

import (
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// blockEnding gets a YCQL transaction block prepared by a driver that prepares a
// block only if its last word is "batch". To the server it is a comment.
const blockEnding = "\n-- batch"

// endBlock returns a transaction block with the ending, if the driver needs that.
func endBlock(d *transport.Driver, text string) string {
	if d.Prepares(text) {
		return text
	}
	return text + blockEnding
}

// respellBlock turns START TRANSACTION ... COMMIT into the BEGIN form, which
// means the same, for a driver that prepares no text that starts otherwise.
func respellBlock(d *transport.Driver, block *cql.Statement) *cql.Statement {
	if cql.FirstWord(block.Text) != "start" || d.Prepares("START TRANSACTION;"+blockEnding) {
		return block
	}
	first, last := block.Children[0].Span, block.Children[len(block.Children)-1].Span
	respelled, err := cql.Parse(block.Rewrite([]cql.Edit{
		{Span: cql.Span{Start: block.Span.Start, End: first.Start}, Text: "BEGIN TRANSACTION "},
		{Span: cql.Span{Start: last.End, End: block.Span.End}, Text: "; END TRANSACTION"},
	}))
	if err != nil {
		return block
	}
	return respelled
}

// isUnpreparedBlock reports whether text opens a block that the driver would send without its values.
func isUnpreparedBlock(d *transport.Driver, text string) bool {
	verb := cql.FirstWord(text)
	return (verb == "begin" || verb == "start") && !d.Prepares(text)
}
