package detect

import "testing"

func TestAUUIDIsNoPhoneNumberAndHidesNoneBesideIt(t *testing.T) {
	const id = "fff3998e-0211-7440-97c6-f54db8ae0ef8"
	if got := NewRedactor(Builtins()...).Redact(id + " 13800138000"); got != id+" [REDACTED:phone]" {
		t.Fatalf("got %s", got)
	}
}
