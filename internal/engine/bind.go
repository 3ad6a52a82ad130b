package engine

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/dml"
)

// bound is a statement with its values encoded.
type bound struct {
	plan   *plan
	values dml.Values // by marker; nil if they could not be encoded
	misfit error      // of the value that could not
	old    dml.Values // by marker, what each Pair replaces; empty if there is none
}

// planAndBind adds one statement to c.bound and c.out.
func (c *Call) planAndBind(i int) error {
	s := &c.Statements[i]
	if s.captured != nil {
		c.adopt(s)
		return nil
	}
	for replanned := false; ; replanned = true {
		p, err := c.plan(i, replanned)
		if err == nil {
			err = c.checkBlock(p, s)
		}
		if err != nil {
			return err
		}
		b, out := bound{plan: p}, Outgoing{Text: p.plain, Original: s}
		misfit, err := c.bind(&b, &out)
		if err != nil {
			return err
		}
		// The value may fit a type that has changed since we last looked.
		if misfit && !replanned && !p.shape.verify(c.Context) {
			continue
		}
		if p.needsKeyspace {
			c.step = verbatim
		}
		c.bound, c.out = append(c.bound, b), append(c.out, out)
		return nil
	}
}

// plan spares a batch the lookup of a text that its last entry had too.
func (c *Call) plan(i int, afresh bool) (*plan, error) {
	s := &c.Statements[i]
	if i > 0 && !afresh && s.plansAs(&c.Statements[i-1]) && !c.bound[i-1].plan.provisional {
		return c.bound[i-1].plan, nil
	}
	return c.session.Cluster.planner.plan(c.Context, c.planKey(s))
}

func (s *Statement) plansAs(other *Statement) bool {
	return s.Text == other.Text && len(s.Values) == len(other.Values) && s.Binder == nil && other.Binder == nil && isNamed(s.Values) == isNamed(other.Values)
}

// bind encodes the caller's values beside the lifted literals. Where it cannot,
// it leaves out as it is, and the driver gives its own error.
func (c *Call) bind(b *bound, out *Outgoing) (misfit bool, err error) {
	p, s, description := b.plan, out.Original, b.plan.shape.description
	if description == nil || s.Binder != nil && description.Codec == nil {
		return false, nil
	}
	given := s.Values
	if s.Binder != nil {
		if given, err = s.Binder.Values(description); err != nil {
			return false, err
		}
	}
	names := valueNames(given)
	if len(given) != p.markers || names != nil && c.Batch {
		return false, nil
	}

	values := c.takeValues(len(description.Markers))
	for i := range values {
		if p.lifts(i) {
			values[i] = dml.Value{Bytes: p.literals[i]}
			continue
		}
		value := given[0]
		if named, ok := value.(*NamedValue); ok {
			value = named.Value
		}
		if encoded, ok := value.(dml.Value); ok {
			values[i] = encoded // by the call that this one is a range of
		} else if values[i], err = description.Codec.Encode(&c.bytes, i, value); err != nil {
			b.misfit = &ValueError{Marker: description.Markers[i].Name, Err: err}
			return true, nil
		}
		if pair, ok := value.(Pair); ok {
			b.notePair(&c.bytes, i, pair)
		}
		given = given[1:]
	}
	if b.values = values; names != nil {
		b.values = byName(values, names, description.Markers)
		if b.old != nil {
			b.old = byName(b.old, names, description.Markers)
		}
	}
	if p.prepared {
		out.Text, out.Description, out.Values, out.Names = p.shape.text, description, values, names
	}
	return false, nil
}

// valueNames returns nil unless the values are named, which the first decides.
func valueNames(values []any) []string {
	if !isNamed(values) {
		return nil
	}
	names := make([]string, len(values))
	for i, value := range values {
		if named, ok := value.(*NamedValue); ok {
			names[i] = named.Name
		}
	}
	return names
}

func isNamed(values []any) bool {
	if len(values) == 0 {
		return false
	}
	named, ok := values[0].(*NamedValue)
	return ok && named.Name != ""
}

// byName puts values in the order of their markers, as the server will.
func byName(values dml.Values, names []string, markers []Marker) dml.Values {
	places := make(map[string]int, len(names))
	for i, name := range slices.Backward(names) {
		places[name] = i
	}
	ordered := make(dml.Values, len(markers))
	for i, marker := range markers {
		from, ok := places[marker.Name]
		if !ok {
			return nil
		}
		ordered[i] = values[from]
	}
	return ordered
}
