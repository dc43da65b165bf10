package policy

// Definition is a tool as its service describes it: everything about it that a model sees.
type Definition struct {
	// Name is the bare name.
	Name        string
	Description string
	// InputSchema and OutputSchema are JSON Schemas as JSON text, or empty.
	InputSchema, OutputSchema []byte
	// Extra is other JSON that a model sees, such as a title and annotations, or empty.
	Extra []byte
}
