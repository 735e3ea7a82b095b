package stacks

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
)

// GangHung begins the diagnostics of a task that was stopped for a hang which is not laid to it.
const GangHung = "The gang hung"

// shownRanges bounds a list of ranks or tasks.
const shownRanges = 12

// Verdict is one line on the ranks that stand out in a hang, and on those that have exited.
func Verdict(all framework.Stacks) string {
	if len(all.Suspects) == 0 {
		return cmp.Or(Exits(all), "No rank stands out.")
	}
	return strings.TrimSpace(fmt.Sprintf("%s out: %s. %s", subject(all.Suspects, "stands", "stand"), all.Evidence, Exits(all)))
}

// Observation is Verdict for a job that may be making progress, and whose ranks may differ by chance.
func Observation(all framework.Stacks) string {
	if len(all.Suspects) == 0 || all.Evidence == UnheardEvidence || all.Evidence == SuspendedEvidence {
		return Verdict(all)
	}
	const format = "At this moment, %s %s. That is normal while a job makes progress. %s"
	return strings.TrimSpace(fmt.Sprintf(format, Uncapitalize(subject(all.Suspects, "is", "are")), all.Evidence, Exits(all)))
}

// Exits is a sentence on the tasks and ranks that have exited, or empty. The rest may be waiting for them.
func Exits(all framework.Stacks) string {
	var exited []framework.Process
	for _, group := range all.Unread {
		if strings.HasPrefix(group.Reason, Ended) {
			exited = append(exited, group.Processes...)
		}
	}
	if len(exited) == 0 {
		return ""
	}
	return subject(exited, "has", "have") + " already exited."
}

// subject names processes, followed by the verb that fits their number.
func subject(processes []framework.Process, singular, plural string) string {
	if len(processes) == 1 {
		return name(processes) + " " + singular
	}
	return name(processes) + " " + plural
}

// Format writes all the groups. Each follows an empty line.
func Format(all framework.Stacks) string {
	var text strings.Builder
	writeGroups(&text, "", all.Ranks)
	writeUnread(&text, all.Unread)
	writeGroups(&text, ", in another thread", all.Threads)
	writeGroups(&text, ", beside the ranks", all.Helpers)
	return text.String()
}

// Brief is Format for the ranks alone, cut down to at most limit bytes. The rarest stacks and the
// commonest are the last to go.
func Brief(all framework.Stacks, limit int) string {
	var text strings.Builder
	for _, size := range []struct{ groups, frames int }{{16, 64}, {8, 32}, {6, 16}, {4, 12}, {3, 8}, {2, 6}} {
		groups := slices.Clone(all.Ranks)
		leftOut := max(len(groups)-size.groups, 0)
		if leftOut > 0 {
			groups = slices.Delete(groups, size.groups-1, len(groups)-1)
		}
		for i := range groups {
			groups[i].Frames = Shorten(groups[i].Frames, size.frames)
		}
		text.Reset()
		writeGroups(&text, "", groups)
		if leftOut > 0 {
			fmt.Fprintf(&text, "\nOther stacks, which are in their tasks' stderr: %d\n", leftOut)
		}
		writeUnread(&text, all.Unread)
		if text.Len() <= limit {
			return text.String()
		}
	}
	return strings.ToValidUTF8(text.String()[:limit], "")
}

func writeGroups(text *strings.Builder, place string, groups []framework.StackGroup) {
	for _, group := range groups {
		state := ""
		if group.Moving {
			state = ", moving"
		}
		fmt.Fprintf(text, "\n%s%s%s%s:\n", name(group.Processes), place, state, suspension(group.Processes))
		if len(group.Frames) == 0 {
			text.WriteString("  in native code, with no Python frame\n")
		}
		for _, frame := range group.Frames {
			if frame.File == "" {
				text.WriteString("  ...\n")
			} else {
				fmt.Fprintf(text, "  File \"%s\", line %d, in %s\n", frame.File, frame.Line, frame.Function)
			}
		}
	}
}

func writeUnread(text *strings.Builder, groups []framework.UnreadGroup) {
	if len(groups) > 0 {
		text.WriteString("\nNot read:\n")
	}
	for _, group := range groups {
		fmt.Fprintf(text, "  %s%s: %s\n", name(group.Processes), suspension(group.Processes), group.Reason)
	}
}

// suspension is a clause on the processes that are suspended, if any.
func suspension(processes []framework.Process) string {
	suspended := slices.DeleteFunc(slices.Clone(processes), func(p framework.Process) bool { return !p.Suspended })
	switch len(suspended) {
	case 0:
		return ""
	case len(processes):
		return ", suspended"
	default:
		return fmt.Sprintf(", with %s suspended", Uncapitalize(name(suspended)))
	}
}

// name gives "Rank 2 (worker/2 on node3, pid 812)" or "Ranks 0, 1, 3-7 (worker/0, worker/1, worker/3-7)".
func name(processes []framework.Process) string {
	var ranks, pids []int
	for _, p := range processes {
		if p.Rank != nil && !slices.Contains(ranks, *p.Rank) {
			ranks = append(ranks, *p.Rank)
		}
		if p.PID != 0 {
			pids = append(pids, p.PID)
		}
	}
	tasks, lone := nameTasks(processes), len(processes) == 1
	if lone && processes[0].Host != "" {
		tasks += " on " + processes[0].Host
	}
	switch {
	case len(pids) == 0 && lone:
		return "Task " + tasks
	case len(pids) == 0:
		return "Tasks " + tasks
	case len(ranks) == 1 && lone:
		return fmt.Sprintf("Rank %d (%s, pid %d)", ranks[0], tasks, pids[0])
	case lone:
		return fmt.Sprintf("Process %d (%s)", pids[0], tasks)
	case len(ranks) == len(processes):
		return fmt.Sprintf("Ranks %s (%s)", list(ranges("", ranks)), tasks)
	}
	return fmt.Sprintf("%d processes (%s)", len(processes), tasks)
}

func nameTasks(processes []framework.Process) string {
	var roles, names []string
	indexes := map[string][]int{}
	for _, p := range processes {
		if indexes[p.TaskRoleName] == nil {
			roles = append(roles, p.TaskRoleName)
		}
		indexes[p.TaskRoleName] = append(indexes[p.TaskRoleName], p.TaskIndex)
	}
	for _, role := range roles {
		names = append(names, ranges(role+"/", indexes[role])...)
	}
	return list(names)
}

// ranges writes three or more numbers in a row as FIRST-LAST.
func ranges(prefix string, numbers []int) (parts []string) {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	for len(numbers) > 0 {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		part := prefix + strconv.Itoa(numbers[0])
		if length < 3 {
			length = 1
		} else {
			part += "-" + strconv.Itoa(numbers[length-1])
		}
		parts = append(parts, part)
		numbers = numbers[length:]
	}
	return parts
}

func list(parts []string) string {
	if len(parts) > shownRanges {
		parts = append(parts[:shownRanges], "...")
	}
	return strings.Join(parts, ", ")
}

// Uncapitalize makes one of this package's sentences fit into another.
func Uncapitalize(sentence string) string { return strings.ToLower(sentence[:1]) + sentence[1:] }
