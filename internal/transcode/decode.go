package transcode

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// decoder walks the wire format and writes JSON, with no message in between.
type decoder struct {
	types           map[string]*message
	data, out       []byte
	records         []record // a stack, with a run for each open message
	depth, anyDepth int
}

// object writes a message as an object of its fields. The outermost message
// always has this form, since arguments are an object.
func (d *decoder) object(m *message, parts []record) error {
	if m.form == formAny {
		return d.any(m, parts)
	}
	d.out = append(d.out, '{')
	if err := d.members(m, parts); err != nil {
		return err
	}
	return d.close('}')
}

// close ends an object or list, whose every item is followed by a comma.
func (d *decoder) close(bracket byte) error {
	if last := len(d.out) - 1; d.out[last] == ',' {
		d.out = d.out[:last]
	}
	if d.out = append(d.out, bracket); len(d.out) > maxJSON {
		return errTooLarge
	}
	return nil
}

func (d *decoder) members(m *message, parts []record) error {
	defer d.pop(len(d.records))
	records, err := d.scan(m, parts)
	if err != nil {
		return err
	}
	for _, f := range m.fields {
		var own []record
		if own, records = take(f, records); len(own) == 0 && (f.presence || f.name[0] == '[') {
			continue
		}
		d.out = append(d.out, f.label...)
		if err := d.field(f, own); err != nil {
			return within(f, err)
		}
		d.out = append(d.out, ',')
	}
	return nil
}

func (d *decoder) field(f *field, records []record) error {
	switch {
	case f.isMap:
		return d.entries(f.message, records)
	case f.list:
		return d.list(f, records)
	}
	return d.single(f, records)
}

// single writes one value: messages merge, and the last scalar wins.
func (d *decoder) single(f *field, records []record) error {
	if f.message == nil {
		return d.scalar(f, d.last(records))
	}
	return d.nested(f.message, records)
}

func (d *decoder) nested(m *message, parts []record) error {
	if d.depth++; d.depth > maxDepth {
		return errTooDeep
	}
	defer func() { d.depth-- }()
	switch m.form {
	case formObject, formAny:
		return d.object(m, parts)
	}
	return d.wellKnown(m, parts)
}

func (d *decoder) list(f *field, records []record) (err error) {
	d.out = append(d.out, '[')
	for i, r := range records {
		if r.packed {
			err = d.unpack(f, d.data[r.start:r.end])
		} else {
			err = d.single(f, records[i:i+1])
			d.out = append(d.out, ',')
		}
		if err != nil {
			return err
		}
		if len(d.out) > maxJSON {
			return errTooLarge
		}
	}
	return d.close(']')
}

func (d *decoder) unpack(f *field, packed []byte) error {
	for len(packed) > 0 && len(d.out) <= maxJSON {
		n := protowire.ConsumeFieldValue(f.number, f.wire, packed)
		if n < 0 {
			return errMalformed
		}
		if err := d.scalar(f, packed[:n]); err != nil {
			return err
		}
		d.out, packed = append(d.out, ','), packed[n:]
	}
	return nil
}

// entry is one entry of a map: its key as a JSON string, and its value's records.
type entry struct {
	key   string
	value []record
}

// entries writes a map in the order of its keys. The last entry for a key wins.
func (d *decoder) entries(m *message, records []record) (err error) {
	defer d.pop(len(d.records))
	entries := make([]entry, len(records))
	for i := range records {
		if entries[len(records)-1-i], err = d.entry(m, records[i:i+1]); err != nil {
			return err
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	d.out = append(d.out, '{')
	for _, e := range slices.CompactFunc(entries, func(a, b entry) bool { return a.key == b.key }) {
		d.out = append(append(d.out, e.key...), ':')
		if err := d.single(m.fields[1], e.value); err != nil {
			return err
		}
		d.out = append(d.out, ',')
	}
	return d.close('}')
}

func (d *decoder) entry(m *message, part []record) (entry, error) {
	records, err := d.scan(m, part)
	if err != nil {
		return entry{}, err
	}
	keyField, start := m.fields[0], len(d.out)
	own, value := take(keyField, records)
	if err := d.single(keyField, own); err != nil {
		return entry{}, err
	}
	key := string(d.out[start:])
	if d.out = d.out[:start]; keyField.kind != protoreflect.StringKind {
		key = `"` + key + `"`
	}
	return entry{key, value}, nil
}
