package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestSpliceKeepsTheRestOfThePage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	for page, want := range map[string]string{
		"a\n" + beginMarker + "\nold\n" + endMarker + "\nz\n": "a\n" + beginMarker + "\n\nnew\n\n" + endMarker + "\nz\n",
		"a\n" + beginMarker + "\nz\n":                         "a\n" + beginMarker + "\nz\n",
	} {
		if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		err := Splice(path, "new\n")
		if got, _ := os.ReadFile(path); string(got) != want || (err != nil) != (page == want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestPlotIsToScale(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(Plot([]Panel{{"a < b", []Bar{{"x & y", 12345, true}, {"z", 24690, false}}}})), &svg); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(svg.Texts, []string{"a < b", "x & y", "12,345", "z", "24,690"}) || svg.Rects[1].Width != "245" || svg.Rects[2].Width != "490" {
		t.Errorf("got %+v", svg)
	}
}
