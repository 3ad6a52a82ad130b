package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/scan"
)

type countCommand struct {
	Table       string  `arg:"" help:"Table or keyspace.table, spelled as in CQL."`
	Where       string  `help:"Count only the rows that meet these CQL relations." placeholder:"CQL"`
	Sample      float64 `help:"Estimate from this share of the table, such as 0.01." placeholder:"SHARE" xor:"mode"`
	Partitions  int     `help:"List the N partitions with the most rows, in place of the count." placeholder:"N" xor:"mode"`
	Shard       string  `help:"Count only share I of N, from 0." placeholder:"I/N"`
	Checkpoint  string  `help:"File that lets an interrupted count go on." placeholder:"FILE"`
	Rate        int     `help:"Most rows to count each second." placeholder:"ROWS"`
	PerNode     int     `help:"Ranges to count at once on each node (default: 8)." placeholder:"N"`
	PageSize    int     `help:"Most rows that a server reads at a time; lower it for large rows (default: 5000)." placeholder:"ROWS"`
	Consistency string  `default:"LOCAL_QUORUM" help:"Consistency level."`

	connectionFlags `group:"Connection"`
}

var leadingWhere = regexp.MustCompile(`(?i)^\s*where\s`)

// Run prints the count, or the partitions, alone on standard output.
func (c *countCommand) Run(ctx context.Context, std streams) error {
	switch {
	case c.Rate < 0:
		return errors.New("--rate cannot be negative")
	case c.PageSize < 0:
		return errors.New("--page-size cannot be negative")
	case c.PerNode < 0:
		return errors.New("--per-node cannot be negative")
	}
	config := scan.Config{
		Where: leadingWhere.ReplaceAllString(c.Where, ""), Checkpoint: c.Checkpoint,
		PageSize: c.PageSize, RowsPerSecond: c.Rate, Interval: 250 * time.Millisecond,
	}
	if c.Shard != "" {
		i, n, _ := strings.Cut(c.Shard, "/")
		var iErr, nErr error
		config.Shard, iErr = strconv.Atoi(i)
		config.Shards, nErr = strconv.Atoi(n)
		if cmp.Or(iErr, nErr) != nil || config.Shards < 1 {
			return fmt.Errorf("--shard is %q, and should be like 0/4", c.Shard)
		}
	}
	consistency, err := gocql.ParseConsistencyWrapper(c.Consistency)
	if err != nil {
		return fmt.Errorf("--consistency: %w", err)
	}
	session, _, err := c.connect(std, func(cluster *gocql.ClusterConfig) {
		cluster.Consistency, cluster.Policy.Scans.PerNode = consistency, c.PerNode
	})
	if err != nil {
		return err
	}
	defer session.Close()

	var endBar func()
	config.Progress, endBar = progressBar(std)
	var result scan.Approximation
	var largest []scan.Partition
	switch {
	case c.Partitions != 0:
		largest, err = scan.Largest(ctx, session, c.Table, c.Partitions, config)
	case c.Sample != 0:
		result, err = scan.Estimate(ctx, session, c.Table, c.Sample, config)
	default:
		result.Rows, err = scan.Count(ctx, session, c.Table, config)
	}
	endBar()
	switch {
	case ctx.Err() != nil && err != nil && c.Checkpoint != "":
		return errors.New("interrupted; the same command goes on from the checkpoint")
	case ctx.Err() != nil && err != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	case c.Partitions != 0:
		return printPartitions(std.out, largest)
	case c.Sample != 0:
		_, _ = fmt.Fprintln(std.err, describeEstimate(result))
	}
	_, err = fmt.Fprintln(std.out, result.Rows)
	return err
}

func describeEstimate(a scan.Approximation) string {
	if a.Skewed {
		return "only a guess: the table is too skewed to sample, as a few partitions hold much of it; --partitions 10 lists them"
	}
	text := fmt.Sprintf("an estimate, give or take %d at 95%% confidence", a.Margin)
	if a.AssumesNoOutlier {
		text += ", unless the sample missed a huge partition; --partitions 10 lists the largest"
	}
	return text
}

func printPartitions(out io.Writer, partitions []scan.Partition) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ROWS\tTOKEN\tKEY") // Flush returns the error
	for _, p := range partitions {
		key := make([]string, len(p.Key))
		for i, value := range p.Key {
			key[i] = formatKey(value)
		}
		_, _ = fmt.Fprintf(table, "%d\t%d\t%s\n", p.Rows, p.Token, strings.Join(key, ", "))
	}
	return table.Flush()
}

// formatKey escapes text, so that no key can drive the terminal.
func formatKey(value any) string {
	switch value := value.(type) {
	case string:
		return strconv.Quote(value)
	case []byte:
		return fmt.Sprintf("0x%x", value)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	}
	escaped := strconv.Quote(fmt.Sprint(value))
	return escaped[1 : len(escaped)-1]
}

func describeProgress(p scan.Progress) string {
	text := fmt.Sprintf("%d%%  %d rows", int(100*p.Done), p.Rows)
	if left := p.Left.Round(time.Second); left > 0 {
		text += fmt.Sprintf("  %v left", left)
	}
	return text
}

// progressBar draws on standard error if that is a terminal.
func progressBar(std streams) (show func(scan.Progress), end func()) {
	if file, ok := std.err.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return nil, func() {}
	}
	const steps = 1000
	var latest atomic.Pointer[scan.Progress]
	latest.Store(&scan.Progress{})
	display := mpb.New(mpb.WithOutput(std.err), mpb.WithWidth(40))
	bar := display.AddBar(steps, mpb.BarRemoveOnComplete(), mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
		return describeProgress(*latest.Load())
	})))
	show = func(p scan.Progress) {
		latest.Store(&p)
		bar.SetCurrent(int64(p.Done * steps))
	}
	return show, func() {
		bar.Abort(true)
		display.Wait()
	}
}
