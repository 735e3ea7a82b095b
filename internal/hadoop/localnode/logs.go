package localnode

import "strconv"

const logMonitorKey = "yarn.nodemanager.container-log-monitor."

// LogLimit lowers the limit of each of a task's two streams, where 0 is none, so that the
// NodeManager never kills a container for its logs. A third of the room is left for other files.
func (s Settings) LogLimit(bytes int64) int64 {
	if !s.isTrue(logMonitorKey + "enable") {
		return bytes
	}
	room := min(s.number(logMonitorKey+"dir-size-limit-bytes", 1e9), s.number(logMonitorKey+"total-size-limit-bytes", 1e10)) / 3
	if bytes <= 0 {
		return room
	}
	return min(bytes, room)
}

func (s Settings) number(key string, byDefault int64) int64 {
	if value, err := strconv.ParseInt(s(key), 10, 64); err == nil && value > 0 {
		return value
	}
	return byDefault
}
