package standby

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// In a recipe, these stand for the folders that differ between containers.
const (
	dirMarker    = "<heddle container>"
	logDirMarker = "<heddle logs>"
)

// maxRecipeText bounds a recipe once it is unpacked.
const maxRecipeText = 16 << 20

// portable is a slot in a form that suits any container of the role.
type portable struct {
	// The program's Env has only what the command has set.
	program
	lessons
	Unset []string
	// Given are the variables from the AM, of which a container that waits may lack some.
	Given     map[string]string
	Journal   string
	Footprint usage
}

// edition differs whenever a recipe would.
type edition struct {
	run, slots, lessons int
	journalBytes        int64
}

// share returns the recipe, if the AM wants it. It is made anew only when the imports have settled.
func (p *Pool) share(warmth framework.Warmth) protocol.Recipe {
	now := edition{run: p.run.Number + 1, slots: len(p.slots)}
	for _, s := range p.slots {
		now.lessons += len(s.LeftOut)
		now.journalBytes += s.size
	}
	isSettled := warmth.StandbyReady || warmth.NoStandby != "" || p.areJournalsStill()
	if p.run.Spec.Standby.Share && p.progress.open && isSettled && now != p.sharedAt {
		p.sharedAt = now
		p.shared = p.makeRecipe()
	}
	return p.shared
}

// areJournalsStill lets spares warm up along with the container's own standbys, and not after them.
func (p *Pool) areJournalsStill() bool {
	return len(p.slots) > 0 && !slices.ContainsFunc(p.slots, func(s *slot) bool { return s.owner == 0 || time.Since(s.grewAt) < stillAfterCold })
}

func (p *Pool) makeRecipe() protocol.Recipe {
	var slots []portable
	for _, s := range p.slots {
		if s.owner != 0 && s.importsPackages() {
			slots = append(slots, p.portableOf(s))
		}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	_ = encoder.Encode(slots) // It is all strings and numbers.
	general := strings.NewReplacer(inJSON(p.LogDir), inJSON(logDirMarker), inJSON(p.Dir), inJSON(dirMarker)).Replace(text.String())
	if recipe := pack(general); len(recipe) <= protocol.MaxRecipeBytes {
		return recipe
	}
	return pack("[]")
}

func (p *Pool) portableOf(s *slot) portable {
	base := p.baseOf(s.program)
	made := portable{program: s.program, lessons: s.lessons, Given: map[string]string{}, Journal: string(s.readJournal()), Footprint: s.footprint}
	made.Env = maps.Clone(s.Env)
	defaulted := strings.Split(base[protocol.DefaultsVariable], ",")
	for name, value := range base {
		own, isSet := s.Env[name]
		_, isGiven := p.run.Spec.Env[name]
		switch {
		case !isSet:
			made.Unset = append(made.Unset, name)
		case own != value || name == taskLocalRank:
		case isGiven || slices.Contains(defaulted, name):
			made.Given[name] = value
			fallthrough
		default:
			delete(made.Env, name)
		}
	}
	slices.Sort(made.Unset)
	if rank, isSet := s.Env[localRank]; isSet {
		made.Env[localRank] = rank
	}
	return made
}

// baseOf is the environment of the copy of the command from which a program descends.
func (p *Pool) baseOf(started program) map[string]string {
	index, _ := strconv.Atoi(started.Env[taskLocalRank])
	return p.run.Envs[min(max(index, 0), len(p.run.Envs)-1)]
}

// borrow makes slots from the role's recipe, when that is new. Those that only have more to import keep their standbys.
func (p *Pool) borrow() {
	offered := p.offered.Load()
	if offered == nil || *offered == p.borrowed {
		return
	}
	p.borrowed = *offered
	local := strings.NewReplacer(inJSON(logDirMarker), inJSON(p.LogDir), inJSON(dirMarker), inJSON(p.Dir)).Replace(unpack(*offered))
	var wanted []portable
	if err := json.Unmarshal([]byte(local), &wanted); err != nil {
		p.Log.WithError(err).Warn("Cannot read what the role's standbys import")
		return
	}
	var kept []*slot
	for _, made := range wanted[:min(len(wanted), maxSlots)] {
		if s := p.slotFor(made, kept); s != nil {
			_, _ = s.journal.WriteAt([]byte(made.Journal), 0) // It is in memory.
			kept = append(kept, s)
		}
	}
	p.dropSlots(func(s *slot) bool { return !slices.Contains(kept, s) })
	p.slots = kept
}

func (p *Pool) slotFor(made portable, taken []*slot) *slot {
	if made.Head < 2 || made.Head > len(made.Args) {
		return nil
	}
	env := map[string]string{}
	for _, layer := range []map[string]string{made.Given, p.baseOf(made.program), made.Env} {
		maps.Copy(env, layer)
	}
	for _, name := range made.Unset {
		delete(env, name)
	}
	made.Env = env
	for _, s := range p.slots {
		if !slices.Contains(taken, s) && made.succeeds(s.program) && strings.HasPrefix(made.Journal, string(s.readJournal())) {
			return s
		}
	}
	s, err := newSlot(made.program)
	if err != nil {
		return nil
	}
	s.lessons = made.lessons
	s.footprint = made.Footprint
	s.borrowed = true
	return s
}

// inJSON is a text as it appears within a JSON string.
func inJSON(text string) string {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return string(quoted[1 : len(quoted)-1])
}

func pack(text string) protocol.Recipe {
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.DefaultCompression) // The level is valid, and a buffer takes all.
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return protocol.Recipe(base64.StdEncoding.EncodeToString(packed.Bytes()))
}

// unpack returns what it can of a damaged recipe, which is then no JSON.
func unpack(recipe protocol.Recipe) string {
	reader := flate.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(string(recipe))))
	text, _ := io.ReadAll(io.LimitReader(reader, maxRecipeText))
	return string(text)
}
