package allocfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/heddle/heddle/test/support/must"
)

const cleanFile = `<allocations>
  <queue name="café">
    <weight>2</weight>
    <minResources>1024 mb, 2 vcores</minResources>
    <maxResources>memory-mb=4096, vcores=8</maxResources>
    <schedulingPolicy>fifo</schedulingPolicy>
    <aclSubmitApps>ann ops</aclSubmitApps>
  </queue>
  <queuePlacementPolicy><rule name="default" create="true" queue="café"/></queuePlacementPolicy>
</allocations>
`

func TestOrdinaryVariationsChangeNothing(t *testing.T) {
	encode := func(e encoding.Encoding, name string) string {
		return must.Get(e.NewEncoder().String(`<?xml version="1.0" encoding="` + name + `"?>` + cleanFile))(t)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanFile) }
	clean := mustParse(t, cleanFile)
	same(t, clean.Warnings, nil)
	for name, xml := range map[string]string{
		"BOM":                    encode(unicode.UTF8BOM, "UTF-8"),
		"BOM, stale declaration": encode(unicode.UTF8BOM, "ISO-8859-1"),
		"UTF-16LE":               encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16"),
		"UTF-16BE":               encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-16"),
		"Windows-1252":           encode(charmap.Windows1252, "windows-1252"),
		"CRLF":                   replace("\n", "\r\n"),
		"one line":               replace("\n", ""),
		"single quotes":          replace(`"`, "'"),
		"letter case":            replace("fifo", "FIFO", " mb", " MB", "true", "True"),
		"padded values":          replace(">2<", ">\n\t2.0\n<", "fifo", " fifo "),
		"comments":               replace("\n", "<!-- note -->\n"),
		"CDATA":                  replace(">2<", "><![CDATA[2]]><"),
		"old names":              replace("<queue ", "<pool ", "</queue>", "</pool>", "schedulingPolicy", "schedulingMode"),
	} {
		t.Run(name, func(t *testing.T) { same(t, mustParse(t, xml), clean) })
	}
}
