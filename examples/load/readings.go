package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

type reading struct {
	sensor  string
	time    time.Time
	celsius *float64 // nil if the field is empty
}

func (r reading) String() string {
	text := fmt.Sprintf("%q %s", r.sensor, r.time.UTC().Format(time.RFC3339Nano))
	if r.celsius == nil {
		return text
	}
	return fmt.Sprint(text, " ", *r.celsius)
}

var columns = []string{"sensor", "time", "celsius"}

// eachReading passes each row of a CSV file to good or to bad. It stops at an
// error of good, and where the file as a whole is not what it should be.
func eachReading(file io.Reader, bad func(line int, err error), good func(line int, r reading) error) error {
	records := newCSVReader(file)
	var header []string
	for {
		record, err := records.Read()
		switch {
		case errors.Is(err, io.EOF) && header == nil:
			return errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the file is not CSV: %w", err)
		}
		for i := range record {
			record[i] = strings.TrimSpace(record[i])
		}
		switch line, _ := records.FieldPos(0); {
		case strings.Join(record, "") == "":
		case header == nil:
			header, err = parseHeader(line, record)
		default:
			if r, problem := parseReading(header, record); problem != nil {
				bad(line, problem)
			} else {
				err = good(line, r)
			}
		}
		if err != nil {
			return err
		}
	}
}

// newCSVReader takes the separator and the line ending from the header, whose names hold neither.
func newCSVReader(file io.Reader) *csv.Reader {
	text := bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	start, _ := text.Peek(text.Size()) // an error comes again when the rows are read
	records := csv.NewReader(text)
	if !bytes.ContainsRune(start, '\n') && bytes.ContainsRune(start, '\r') {
		records = csv.NewReader(transform.NewReader(text, runes.Map(func(r rune) rune {
			if r == '\r' {
				return '\n'
			}
			return r
		})))
	}
	if i := bytes.IndexAny(start, ",;\t"); i >= 0 {
		records.Comma = rune(start[i])
	}
	records.FieldsPerRecord, records.TrimLeadingSpace = -1, records.Comma != '\t'
	return records
}

func parseHeader(line int, record []string) ([]string, error) {
	header := make([]string, len(record))
	for i, name := range record {
		header[i] = strings.ToLower(name)
		if slices.Contains(columns, header[i]) && slices.Contains(header[:i], header[i]) {
			return nil, fmt.Errorf("line %d: the header names the column %s twice", line, header[i])
		}
	}
	for _, name := range columns {
		if !slices.Contains(header, name) {
			return nil, fmt.Errorf("line %d: the header %.60q has no column %s; the file must start with a line like sensor,time,celsius", line, record, name)
		}
	}
	return header, nil
}

func parseReading(header, record []string) (r reading, err error) {
	if len(record) < len(header) || strings.Join(record[len(header):], "") != "" {
		return r, fmt.Errorf("the row has %d fields, and the header %d", len(record), len(header))
	}
	field := func(name string) string { return record[slices.Index(header, name)] }
	r.sensor = field("sensor")
	switch {
	case r.sensor == "":
		return r, errors.New("the sensor is empty")
	case strings.ContainsRune(r.sensor, utf8.RuneError):
		return r, fmt.Errorf("the sensor %q is not UTF-8; save the file as UTF-8", r.sensor)
	}
	r.time, err = time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(field("time"), " ", "T", 1)))
	if err != nil {
		return r, fmt.Errorf("the time %q is not like 2026-01-15T08:00:00Z or 2026-01-15 09:00:00+01:00", field("time"))
	}
	if text := field("celsius"); text != "" {
		celsius, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(celsius) || math.IsInf(celsius, 0) {
			return r, fmt.Errorf("celsius %q is not a number like -1234.5, or empty", text)
		}
		r.celsius = &celsius
	}
	return r, nil
}
