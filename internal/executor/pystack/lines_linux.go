package pystack

// Each function here returns the line of the instruction at an offset, in bytes, from a code
// object's table and its first line.

// lineInSteps reads co_lnotab: pairs of a step in the bytecode and one in the source.
func lineInSteps[Step int8 | uint8](table []byte, first, offset int) int {
	line, start := first, 0
	for ; len(table) >= 2; table = table[2:] {
		start += int(table[0])
		if start > offset {
			break
		}
		line += int(Step(table[1]))
	}
	return line
}

// lineInRanges reads Python 3.10's table: pairs of a range's length and the step to its line.
func lineInRanges(table []byte, first, offset int) int {
	const noLine = -128
	line := first
	for end := 0; len(table) >= 2 && end <= offset; table = table[2:] {
		end += int(table[0])
		if step := int8(table[1]); step != noLine {
			line += int(step)
		}
	}
	return line
}

// lineInLocations reads the table of 3.11 and later. Only an entry's first byte has its top bit
// set, and it holds the entry's form and how many instructions it covers.
func lineInLocations(table []byte, first, offset int) int {
	const oneLine, noColumns, long = 10, 13, 14
	line, end := first, 0
	for i, head := range table {
		if end > offset {
			break
		}
		if head&0x80 == 0 {
			continue
		}
		end += 2 * (int(head&7) + 1)
		switch form := int(head >> 3 & 15); {
		case form == noColumns, form == long:
			line += signedVarint(table[i+1:])
		case form >= oneLine && form < noColumns:
			line += form - oneLine
		}
	}
	return line
}

// signedVarint has six bits to a byte, the lowest first, and its sign in the lowest bit of all.
func signedVarint(data []byte) int {
	value := 0
	for i, b := range data[:min(len(data), 6)] {
		value |= int(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
