package transcode

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// record is one occurrence of a field on the wire: the place of its value,
// without tag or length, in the outermost message.
type record struct {
	field      int32
	start, end uint32
	packed     bool
}

// scan pushes the records of a message that is spread over parts, as a
// submessage given twice is. It returns them in the order of m's fields, less
// the members of a oneof that later ones replaced. The caller pops them.
func (d *decoder) scan(m *message, parts []record) ([]record, error) {
	base := len(d.records)
	for _, part := range parts {
		if err := d.scanPart(m, part.start, part.end); err != nil {
			return nil, err
		}
	}
	records := d.records[base:]
	if m.oneofs > 0 && len(records) > 1 {
		records = dropReplaced(m, records)
	}
	byField := func(a, b record) int { return cmp.Compare(a.field, b.field) }
	if !slices.IsSortedFunc(records, byField) {
		slices.SortStableFunc(records, byField)
	}
	return records, nil
}

func (d *decoder) pop(height int) { d.records = d.records[:height] }

func (d *decoder) scanPart(m *message, at, end uint32) error {
	for at < end {
		number, wire, n := protowire.ConsumeTag(d.data[at:end])
		if n < 0 {
			return errMalformed
		}
		at += uint32(n)
		f := m.byNumber(number)
		if f == nil {
			return fmt.Errorf("%s has no field numbered %d", m.name, number)
		}
		packed := wire == protowire.BytesType && f.packable()
		if wire != f.wire && !packed {
			return within(f, fmt.Errorf("wire type %d cannot hold a %s", wire, f.kind))
		}
		skip, size, n := measure(number, wire, d.data[at:end])
		if n < 0 {
			return errMalformed
		}
		if len(d.records) > maxRecords {
			return errTooMany
		}
		d.records = append(d.records, record{f.index, at + uint32(skip), at + uint32(skip+size), packed})
		at += uint32(n)
	}
	return nil
}

// measure finds the value at the start of b: the bytes before it, its own, and
// those of the whole, which are negative if it is malformed.
func measure(number protowire.Number, wire protowire.Type, b []byte) (skip, size, whole int) {
	switch wire {
	case protowire.BytesType:
		value, n := protowire.ConsumeBytes(b)
		return n - len(value), len(value), n
	case protowire.StartGroupType:
		value, n := protowire.ConsumeGroup(number, b)
		return 0, len(value), n
	}
	n := protowire.ConsumeFieldValue(number, wire, b)
	return 0, n, n
}

// dropReplaced keeps, of each oneof, the last unbroken run of one member.
func dropReplaced(m *message, records []record) []record {
	const closed = -1
	members := make([]int32, m.oneofs) // the last member's index, plus one
	keep := len(records)
	for _, r := range slices.Backward(records) {
		if o := m.fields[r.field].oneof; o >= 0 {
			if members[o] != 0 && members[o] != r.field+1 {
				members[o] = closed
				continue
			}
			members[o] = r.field + 1
		}
		keep--
		records[keep] = r
	}
	return records[keep:]
}

// take splits off the leading records that belong to f.
func take(f *field, records []record) (own, rest []record) {
	n := 0
	for n < len(records) && records[n].field == f.index {
		n++
	}
	return records[:n], records[n:]
}

// last returns the bytes of the record that counts for a scalar, or nil.
func (d *decoder) last(records []record) []byte {
	if len(records) == 0 {
		return nil
	}
	r := records[len(records)-1]
	return d.data[r.start:r.end]
}
