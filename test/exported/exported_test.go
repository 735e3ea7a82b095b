// Package exported guards the Go API that Heddle promises to keep: the packages
// client and framework, and the types of other packages that they expose.
// api.txt lists it. Every other exported name may change in any release.
package exported

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

var update = flag.Bool("update", false, "add what is newly exported to api.txt")

const module = "github.com/heddle/heddle/"

func TestThePromisedAPIIsTheListedOne(t *testing.T) {
	promised := api{entries: map[string]bool{}, seen: map[types.Object]bool{}}
	for _, pkg := range load(t, module+"client", module+"framework") {
		for _, name := range pkg.Scope().Names() {
			promised.add(pkg.Scope().Lookup(name))
		}
	}
	entries := slices.Sorted(maps.Keys(promised.entries))
	for _, entry := range entries {
		if strings.Contains(entry, "internal/") {
			t.Errorf("names an internal type, which no program can import: %s", entry)
		}
	}
	listed := strings.FieldsFunc(string(must.Get(os.ReadFile("api.txt"))(t)), func(r rune) bool { return r == '\n' })
	for _, entry := range listed {
		if !promised.entries[entry] {
			t.Errorf("removed or changed, which breaks programs: %s", entry)
		}
	}
	if *update && !t.Failed() {
		must.Succeed(t, os.WriteFile("api.txt", []byte(strings.Join(entries, "\n")+"\n"), 0o644))
		return
	}
	for _, entry := range entries {
		if !slices.Contains(listed, entry) {
			t.Errorf("not listed; unexport it, or promise it with -update: %s", entry)
		}
	}
}

// load reads packages as the compiler describes them to their importers.
func load(t *testing.T, paths ...string) (packages []*types.Package) {
	list := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}, paths...)...)
	list.Stderr = os.Stderr
	exportFiles := map[string]string{}
	for line := range strings.Lines(string(must.Get(list.Output())(t))) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		exportFiles[fields[0]] = fields[1]
		// go test reuses a result until something that the test itself has opened changes.
		must.Get(os.ReadDir(fields[2]))(t)
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) })
	// A package's description has only the parts of its imports that it uses, and so lacks their constants.
	for path := range exportFiles {
		if strings.HasPrefix(path, module) {
			must.Get(compiled.Import(path))(t)
		}
	}
	for _, path := range paths {
		packages = append(packages, must.Get(compiled.Import(path))(t))
	}
	return packages
}

// api collects one entry for each name that a program can reach.
type api struct {
	entries map[string]bool
	seen    map[types.Object]bool
}

// add lists a declaration of this module, and every type that it mentions.
func (a api) add(object types.Object) {
	if a.seen[object] || !object.Exported() || !strings.HasPrefix(object.Pkg().Path(), module) {
		return
	}
	a.seen[object] = true
	switch object := object.(type) {
	case *types.Const:
		a.list(object, "const "+object.Name(), object.Type())
	case *types.Var:
		a.list(object, "var "+object.Name(), object.Type())
	case *types.Func:
		a.list(object, object.Name(), object.Type())
	case *types.TypeName:
		a.addType(object)
	}
}

func (a api) addType(name *types.TypeName) {
	prefix := "type " + name.Name()
	if name.IsAlias() {
		a.list(name, prefix+" =", types.Unalias(name.Type()))
		return
	}
	if structure, isStruct := name.Type().Underlying().(*types.Struct); isStruct {
		a.entries[folder(name.Pkg())+": "+prefix+" struct"] = true
		a.addFields(name, structure)
	} else {
		a.list(name, prefix, name.Type().Underlying())
	}
	ofValue := types.NewMethodSet(name.Type())
	for method := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		if !method.Obj().Exported() {
			continue
		}
		receiver := name.Name()
		if ofValue.Lookup(nil, method.Obj().Name()) == nil {
			receiver = "*" + receiver
		}
		a.list(name, fmt.Sprintf("(%s).%s", receiver, method.Obj().Name()), method.Type())
	}
	scope := name.Pkg().Scope()
	for _, other := range scope.Names() {
		if constant, ok := scope.Lookup(other).(*types.Const); ok && constant.Type() == name.Type() {
			a.add(constant)
		}
	}
}

func (a api) addFields(name *types.TypeName, structure *types.Struct) {
	for field := range structure.Fields() {
		inner, isStruct := field.Type().Underlying().(*types.Struct)
		switch {
		case field.Exported() && field.Embedded():
			a.list(name, "type "+name.Name()+" embeds", field.Type())
		case field.Exported():
			a.list(name, "field "+name.Name()+"."+field.Name(), field.Type())
		case field.Embedded() && isStruct:
			a.addFields(name, inner)
		}
	}
}

// list adds an entry, and then the types that the entry mentions.
func (a api) list(owner types.Object, what string, typ types.Type) {
	if function, ok := typ.(*types.Signature); ok {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(function.Params()), unnamed(function.Results()), function.Variadic())
	}
	text := types.TypeString(typ, func(pkg *types.Package) string {
		if pkg == owner.Pkg() {
			return ""
		}
		return folder(pkg)
	})
	a.entries[folder(owner.Pkg())+": "+what+" "+text] = true
	a.follow(typ)
}

func folder(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

// unnamed drops the names of parameters, which no caller depends on.
func unnamed(parameters *types.Tuple) *types.Tuple {
	var bare []*types.Var
	for parameter := range parameters.Variables() {
		bare = append(bare, types.NewParam(token.NoPos, nil, "", parameter.Type()))
	}
	return types.NewTuple(bare...)
}

func (a api) follow(typ types.Type) {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		a.add(typ.Obj())
		for argument := range typ.TypeArgs().Types() {
			a.follow(argument)
		}
	case *types.Map:
		a.follow(typ.Key())
		a.follow(typ.Elem())
	case interface{ Elem() types.Type }:
		a.follow(typ.Elem())
	case *types.Signature:
		for _, variable := range slices.AppendSeq(slices.Collect(typ.Params().Variables()), typ.Results().Variables()) {
			a.follow(variable.Type())
		}
	case *types.Struct:
		for field := range typ.Fields() {
			a.follow(field.Type())
		}
	case *types.Interface:
		for method := range typ.Methods() {
			a.follow(method.Type())
		}
	}
}
