package runstate

import "github.com/heddle/heddle/internal/protocol"

// Standing records the state of the standbys. It may come at any time.
func (m *Machine) Standing(standbys protocol.StandbyReport) Action {
	m.report.Standby = standbys
	return nil
}
