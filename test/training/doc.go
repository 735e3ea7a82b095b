// Package training runs the examples with the real training libraries, and carries
// them through failures.
//
// PyTorch comes from the interpreter that HEDDLE_TEST_PYTHON names, or else from
// python3. The build tag chaos adds faults of Hadoop itself, and frameworks adds
// the other libraries of requirements.txt.
package training
