package report

import (
	"fmt"
	"html"
	"os"
	"strings"
)

const (
	beginMarker = "<!-- results: begin -->"
	endMarker   = "<!-- results: end -->"
)

// Splice replaces what lies between the markers of a Markdown file.
func Splice(path, results string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return fmt.Errorf("%s needs the line %s and, below it, %s", path, beginMarker, endMarker)
	}
	return os.WriteFile(path, []byte(before+beginMarker+"\n\n"+results+"\n"+endMarker+after), 0o644)
}

// Panel is a bar chart with a scale of its own, from zero.
type Panel struct {
	Title string
	Bars  []Bar
}

// Bar is one value. An emphasised one has the accent colour.
type Bar struct {
	Label      string
	Value      float64
	Emphasised bool
}

const (
	plotWidth, labelWidth, barWidth = 720, 150, 490
	rowHeight                       = 24
)

// Plot returns an SVG image of the panels, one below another.
func Plot(panels []Panel) string {
	var body strings.Builder
	y := 0
	for _, p := range panels {
		y = p.draw(&body, y+rowHeight*3/2)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", plotWidth, y+rowHeight, &body)
}

// draw starts at the baseline y, and returns the last baseline that it used.
func (p Panel) draw(svg *strings.Builder, y int) int {
	fmt.Fprintf(svg, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.Title))
	longest := 1.0
	for _, b := range p.Bars {
		longest = max(longest, b.Value)
	}
	for _, b := range p.Bars {
		y += rowHeight
		width, colour := int(max(1, b.Value/longest*barWidth)), "#a9b1ba"
		if b.Emphasised {
			colour = "#1f6feb"
		}
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, html.EscapeString(b.Label))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`, labelWidth, y-13, width, colour)
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s</text>`+"\n", labelWidth+width+6, y, Number(b.Value))
	}
	return y
}
