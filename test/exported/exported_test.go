// Package exported keeps the list of what Heddle exports, all of which must keep
// working in every later release.
package exported

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is newly exported to api.txt")

const root = "../.."

func TestTheExportedAPIIsTheListedOne(t *testing.T) {
	text, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed, exported := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }), exports(t)
	for _, line := range listed {
		if !slices.Contains(exported, line) {
			t.Errorf("removed or changed, which breaks programs: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile("api.txt", []byte(strings.Join(exported, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range exported {
		if !slices.Contains(listed, line) {
			t.Errorf("not listed; unexport it, or promise it with -update: %s", line)
		}
	}
}

func exports(t *testing.T) []string {
	var lines []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && path != root && (name[0] == '.' || slices.Contains([]string{"internal", "test", "testdata", "bench", "examples"}, name)) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil || !ast.FileExports(file) {
			return err
		}
		folder, err := filepath.Rel(root, filepath.Dir(path))
		for _, declaration := range file.Decls {
			for _, line := range describe(declaration) {
				lines = append(lines, folder+": "+line)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func describe(declaration ast.Decl) (lines []string) {
	if function, isFunction := declaration.(*ast.FuncDecl); isFunction {
		name := function.Name.Name
		if function.Recv != nil {
			receiver := types.ExprString(function.Recv.List[0].Type)
			if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				return nil
			}
			name = "(" + receiver + ") " + name
		}
		return []string{"func " + name + signature(function.Type)}
	}
	group := declaration.(*ast.GenDecl)
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				lines = append(lines, fmt.Sprint(group.Tok, " ", name))
			}
		case *ast.TypeSpec:
			lines = append(lines, describeType("type "+spec.Name.Name, spec.Type)...)
		}
	}
	return lines
}

func describeType(name string, definition ast.Expr) []string {
	var members *ast.FieldList
	switch definition := definition.(type) {
	case *ast.StructType:
		name = name + " struct"
		members = definition.Fields
	case *ast.InterfaceType:
		name = name + " interface"
		members = definition.Methods
	default:
		return []string{name + " " + signature(definition)}
	}
	lines := []string{name}
	for _, member := range members.List {
		if len(member.Names) == 0 {
			lines = append(lines, name+", embeds "+signature(member.Type))
		}
		for _, field := range member.Names {
			lines = append(lines, name+", "+field.Name+" "+signature(member.Type))
		}
	}
	return lines
}

// signature leaves out the names of parameters, which no caller depends on.
func signature(expression ast.Expr) string {
	function, isFunction := expression.(*ast.FuncType)
	if !isFunction {
		return types.ExprString(expression)
	}
	list := func(fields *ast.FieldList) string {
		var parts []string
		for i := 0; fields != nil && i < len(fields.List); i++ {
			parts = append(parts, slices.Repeat([]string{signature(fields.List[i].Type)}, max(1, len(fields.List[i].Names)))...)
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	return strings.TrimSuffix(list(function.Params)+" "+list(function.Results), " ()")
}
