package conf

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/heddle/heddle/test/support/must"
)

type files = map[string]string

func load(t *testing.T, content files) (*Conf, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return Load(dir)
}

func set(key, value string) string {
	return "<property><name>" + key + "</name><value>" + value + "</value></property>"
}

func site(parts ...string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + strings.Join(parts, "\n") + "</configuration>"
}

func core(parts ...string) files { return files{"core-site.xml": site(parts...)} }

func TestEveryWayToSayIt(t *testing.T) {
	t.Setenv("DRINK", "café")
	t.Setenv("EMPTY", "")
	plain := site(set("k", "café"))
	elsewhere := t.TempDir()
	must.Succeed(t, os.WriteFile(elsewhere+"/a b.xml", []byte(plain), 0o644))
	web, closed := httptest.NewServer(http.FileServer(http.Dir(elsewhere))), httptest.NewServer(nil)
	defer web.Close()
	closed.Close()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?>` + plain)
	bigEndian, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, content := range map[string]files{
		"UTF-16BE":                  {"core-site.xml": bigEndian},
		"BOM over Latin-1":          {"core-site.xml": "\ufeff" + `<?xml version="1.0" encoding="ISO-8859-1"?>` + plain},
		"plain":                     {"core-site.xml": plain},
		"BOM and CRLF":              {"core-site.xml": "\ufeff<?xml version=\"1.0\"?>\r\n<?xml-stylesheet href=\"a\"?>\r\n<!-- c -->\r\n" + plain + "\r\n"},
		"UTF-16":                    {"core-site.xml": utf16},
		"Latin-1":                   {"core-site.xml": `<?xml version="1.0" encoding="ISO-8859-1"?>` + site(set("k", "caf\xe9"))},
		"spaces":                    core(set(" k\n", "\n  café\t")),
		"CDATA":                     core(set("k", "<![CDATA[caf]]>&#233;")),
		"attributes":                core(`<property name="k" value="café"/>`),
		"the last wins":             core(set("k", "tea"), set("k", "café")),
		"a later file wins":         {"core-site.xml": site(set("k", "tea")), "yarn-site.xml": plain},
		"final stands":              {"core-site.xml": site(`<property name="k" value="café" final="true"/>`), "yarn-site.xml": site(set("k", "tea"))},
		"nested variables":          core(set("k", "${a${b}}é"), set("b", "1"), set("a1", "caf")),
		"environment":               core(set("k", "${env.DRINK}")),
		"empty with default":        core(set("k", "${env.EMPTY:-café}${env.EMPTY-tea}")),
		"include":                   {"core-site.xml": site(`<xi:include href="more.xml"/>`), "more.xml": plain},
		"fallback":                  core(`<xi:include href="absent.xml"><xi:fallback>` + set("k", "café") + `</xi:fallback></xi:include>`),
		"unused fallback":           {"core-site.xml": site(`<xi:include href="more.xml"><xi:fallback>` + set("k", "tea") + `</xi:fallback></xi:include>`), "more.xml": plain},
		"file:/":                    core(`<xi:include href="file:` + elsewhere + `/a%20b.xml"/>`),
		"file://localhost":          core(`<xi:include href="file://localhost` + elsewhere + `/a b.xml"/>`),
		"over HTTP":                 core(`<xi:include href="` + web.URL + `/a%20b.xml"/>`),
		"fallback of a closed port": core(`<xi:include href="` + closed.URL + `"><xi:fallback>` + set("k", "café") + `</xi:fallback></xi:include>`),
		"from a subfolder":          {"core-site.xml": site(`<xi:include href="sub/a.xml"/>`), "sub/a.xml": site(`<xi:include href="sub/b.xml"/>`), "sub/b.xml": plain},
		"a lone property":           {"core-site.xml": site(`<xi:include href="more.xml"/>`), "more.xml": set("k", "café")},
		"other wrappers":            {"core-site.xml": site(`<xi:include href="more.xml"/>`), "more.xml": "<mounts><group>" + set("k", "café") + "</group></mounts>"},
		"XML 1.1":                   {"core-site.xml": `<?xml version="1.1"?>` + plain},
		"no value":                  core(set("k", "café"), set("k", ""), "<property><name>k</name></property>"),
		"final with no value":       core(set("k", "café"), `<property name="k" final="true"/>`, set("k", "tea")),
		"only true is final":        core(`<property name="k" value="tea" final="TRUE"/>`, set("k", "café")),
		"an old key":                core(set("fs.defaultFS", "tea"), set("fs.default.name", "café"), set("k", "${fs.defaultFS}")),
		"entities":                  {"core-site.xml": `<!DOCTYPE c [<!-- it's ]> <!ENTITY a "tea"> --><!ENTITY a '&b;&#233;'><!ENTITY b "caf"><!ENTITY a "tea">]>` + site(set("k", "&a;"))},
		"an entity of elements":     {"core-site.xml": `<!DOCTYPE c [<!ENTITY p '&#60;property name="k" value="&v;"/>'><!ENTITY v "café">]>` + site("&p;", "<!-- &p; -->")},
		"an entity in a file":       {"core-site.xml": `<!DOCTYPE c [<!ENTITY p SYSTEM "more.xml">]>` + site("&p;"), "more.xml": `<?xml version="1.0" encoding="UTF-8"?>` + set("k", "café")},
	} {
		must.Equal(t, name, must.Get(load(t, content))(t).Get("k"), "café")
	}
}

func TestVariablesAreBounded(t *testing.T) {
	site := must.Get(load(t, core(set("cycle", "${cycle}"), set("unknown", "${absent}"), set("big", strings.Repeat("${big}", 50000)))))(t)
	must.Equal(t, "a cycle", site.Get("cycle"), "${cycle}")
	must.Equal(t, "an unknown variable", site.Get("unknown"), "${absent}")
	must.Equal(t, "whether a value outgrew the limit", len(site.Get("big")) > maxValueBytes, false)
}

func TestBadFilesAreExplained(t *testing.T) {
	for want, text := range map[string]string{
		"holds no <configuration>":   "",
		"line 2":                     "<configuration>\n<property></configuration>",
		"the root element is <html>": "<html/>",
		"do they include each other": site(`<xi:include href="core-site.xml"/>`),
		"only files and http":        site(`<xi:include href="hdfs://namenode/a.xml"/>`),
		"do they name each other":    `<!DOCTYPE c [<!ENTITY a "&a;">]>` + site("&a;"),
		"entities make it larger":    `<!DOCTYPE c [<!ENTITY a "` + strings.Repeat("a", 4096) + `"><!ENTITY b "` + strings.Repeat("&a;", 100) + `">]>` + site(strings.Repeat("&b;", 100)),
		"used too often":             `<!DOCTYPE c [<!ENTITY a ""><!ENTITY b "` + strings.Repeat("&a;", 1000) + `">]>` + site(strings.Repeat("&b;", 1000)),
		"line 3":                     "<!DOCTYPE c [\n<!ENTITY a 'b'>]>\n<configuration>&c;",
		"absent.xml":                 site(`<xi:include href="absent.xml"/>`),
		"unknown encoding":           `<?xml version="1.0" encoding="klingon"?><configuration/>`,
		"save it as UTF-8":           site(set("k", "caf\xe9")),
		"the text is not UTF-8":      "<\x00a\x00/\x00>\x00",
		"invalid character entity":   site(set("k", "&a;")),
		"is larger than":             strings.Repeat(" ", maxFileBytes+1),
	} {
		_, err := load(t, files{"core-site.xml": text})
		must.Contain(t, fmt.Sprint(err), want)
	}
	_, err := load(t, nil)
	must.Match(t, "an empty folder", err, ErrNoFiles)
}

func TestAddresses(t *testing.T) {
	const rm = "yarn.resourcemanager."
	pair := set(rm+"ha.enabled", "TRUE") + set(rm+"ha.rm-ids", " a, b,")
	for name, c := range map[string]struct{ settings, web, schedulers string }{
		"nothing set":  {"", "[http://localhost:8088]", "[given:8030]"},
		"host name":    {set(rm+"hostname", "rm"), "[http://rm:8088]", "[rm:8030]"},
		"any host":     {set(rm+"hostname", "rm") + set(rm+"scheduler.address", "0.0.0.0:1"), "[http://rm:8088]", "[rm:1]"},
		"HTTPS":        {set(rm+"hostname", "::1") + set("yarn.http.policy", "https_only"), "[https://[::1]:8090]", "[[::1]:8030]"},
		"HA":           {pair + set(rm+"hostname.a", "x") + set(rm+"hostname.b", "y") + set(rm+"webapp.address.b", "z:1"), "[http://x:8088 http://z:1]", "[x:8030 y:8030]"},
		"HA half set":  {pair + set(rm+"hostname.a", "x"), "hostname.b is set", "hostname.b is set"},
		"HA of no one": {set(rm+"ha.enabled", "true"), "names no ResourceManager", "names no ResourceManager"},
		"undefined":    {set(rm+"hostname", "${master}"), "not defined", "not defined"},
	} {
		site := must.Get(load(t, core(c.settings)))(t)
		web, schedulers := fmt.Sprint(WebURLs(site.Lookup)), fmt.Sprint(SchedulerAddresses(site.Lookup, "given"))
		if !strings.Contains(web, c.web) || !strings.Contains(schedulers, c.schedulers) {
			t.Errorf("%s: got %s and %s, want %s and %s", name, web, schedulers, c.web, c.schedulers)
		}
	}
}

func FuzzSiteFile(f *testing.F) {
	f.Add([]byte(site(set("yarn.resourcemanager.hostname", "${a}"), set("a", "${env.A:-b}"), `<property name="k" value="${k}" final="true"/>`)))
	f.Add([]byte("\xff\xfe<\x00a\x00/\x00>\x00"))
	f.Add([]byte(`<!DOCTYPE c [<!ENTITY a "&#60;b/>"><!ENTITY c '&a;&#x26;amp;'>]>` + site(set("k", "&c;<![CDATA[&a;]]>"))))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Having used up its files, the reader follows no include or entity to any other.
		r := reader{site: &Conf{properties: map[string]property{}}, files: maxFiles}
		if r.read(data, "") != nil {
			return
		}
		for key, value := range r.site.All() {
			if key == "" || value != strings.TrimSpace(value) || len(value) > 4*maxFileBytes {
				t.Errorf("%q is %.100q", key, value)
			}
		}
		if urls, err := WebURLs(r.site.Lookup); err == nil && len(urls) == 0 {
			t.Error("there is neither an address nor an error")
		}
	})
}
