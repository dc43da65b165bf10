package mcpwire

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yosida95/uritemplate/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/postern/postern/internal/call"
)

const maxURI = 4096

// TemplateArgs are the arguments of a tool that stands for a URI template.
type TemplateArgs struct {
	URI string `json:"uri"`
	// Variables are decoded. The items of a list are joined by commas.
	Variables map[string]string `json:"variables"`
}

// Resources decides which one tool a URI belongs to, so that no grant of a
// template reaches what another tool stands for.
type Resources struct {
	listed    map[string]bool
	folded    map[string]bool
	templates []template // most specific first
}

type template struct {
	*uritemplate.Template
	// fixed is the text outside the template's expressions.
	fixed string
	// claims matches, loosely, the folded URIs that a server might route to the template.
	claims *regexp.Regexp
}

var (
	expression = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^}]*\}`) })
	// needlessEscape matches the escape of a letter, a digit, one of "-._~", or another escape.
	needlessEscape = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)%(2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e|25[0-9a-f]{2})`)
	})
)

// NewResources indexes the resources and templates among tools.
func NewResources(tools []*call.Tool) *Resources {
	r := &Resources{listed: map[string]bool{}, folded: map[string]bool{}}
	for _, tool := range tools {
		switch kind, id := KindOf(tool.Name); kind {
		case Resource:
			r.listed[id], r.folded[fold(id)] = true, true
		case Template:
			r.addTemplate(id)
		}
	}
	slices.SortFunc(r.templates, func(a, b template) int {
		return cmp.Or(len(b.fixed)-len(a.fixed), strings.Compare(a.Raw(), b.Raw()))
	})
	return r
}

// addTemplate leaves out a template that is not valid, so that it owns nothing.
func (r *Resources) addTemplate(text string) {
	t, err := uritemplate.New(text)
	if err != nil {
		return
	}
	hierarchy, _, _ := strings.Cut(strings.ReplaceAll(text, "{?", "?"), "?")
	// A reserved or exploded expression spans segments.
	hierarchy = expression().ReplaceAllStringFunc(hierarchy, func(e string) string {
		if strings.ContainsAny(e, "+#/*") {
			return "\x01"
		}
		return "\x00"
	})
	pattern := strings.NewReplacer("\x00", "[^/]*", "\x01", ".*").Replace(regexp.QuoteMeta(fold(hierarchy)))
	if claims, err := regexp.Compile("^" + pattern + "$"); err == nil {
		r.templates = append(r.templates, template{t, expression().ReplaceAllString(text, ""), claims})
	}
}

// Owner returns the name of the tool that uri belongs to, or "" if none does.
// That is the listed resource with exactly this URI, or else the matching
// template with the most fixed text, which comes with its arguments. No
// template owns a URI that a server might take for a different one.
func (r *Resources) Owner(uri string) (tool string, args *TemplateArgs) {
	if r.listed[uri] {
		return ResourcePrefix + uri, nil
	}
	if !plain(uri) || r.folded[fold(uri)] {
		return "", nil
	}
	bare, _, hasQuery := strings.Cut(uri, "?")
	folded, specificity := fold(bare), 0
	for _, t := range r.templates {
		if len(t.fixed) < specificity || !t.claims.MatchString(folded) {
			continue
		}
		specificity = len(t.fixed) // no wider template may have what this one claims
		// A query must be the template's own, and may extend a listed URI only if the template spells that out.
		badQuery := hasQuery && (!strings.Contains(t.Raw(), "?") || r.folded[folded] && !strings.HasPrefix(t.Raw(), bare))
		if variables, ok := t.variables(uri); ok && !badQuery {
			return ResourcePrefix + t.Raw(), &TemplateArgs{uri, variables}
		}
	}
	return "", nil
}

func (t template) variables(uri string) (map[string]string, bool) {
	values := t.Match(uri)
	variables := make(map[string]string, len(values))
	for name, value := range values {
		variables[name] = strings.Join(value.V, ",")
		if slices.ContainsFunc(value.V, climbs) {
			return nil, false
		}
	}
	return variables, values != nil
}

// plain reports whether uri has none of the spellings by which one path passes for another.
func plain(uri string) bool {
	if len(uri) > maxURI || strings.Contains(uri, "#") || needlessEscape().MatchString(uri) {
		return false
	}
	decoded, err := url.PathUnescape(uri)
	if err != nil || !utf8.ValidString(decoded) || strings.Contains(decoded, `\`) || strings.ContainsFunc(decoded, unicode.IsControl) {
		return false
	}
	bare, _, _ := strings.Cut(strings.ToLower(uri), "?")
	_, hierarchy, _ := strings.Cut(bare, ":")
	hierarchy = strings.TrimPrefix(hierarchy, "//")
	return !climbs(hierarchy) && !strings.Contains(hierarchy, "//") && !strings.Contains(hierarchy, "%2f")
}

// climbs reports whether a path has a "." or ".." segment.
func climbs(p string) bool {
	for segment := range strings.SplitSeq(p, "/") {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// fold is equal for URIs that some file systems take for one: they differ only
// in escapes, case, Unicode form, slashes, or dots and spaces at the end.
func fold(uri string) string {
	if decoded, err := url.PathUnescape(uri); err == nil {
		uri = decoded
	}
	return path.Clean(strings.ToLower(norm.NFC.String(strings.TrimRight(uri, "?. "))))
}
