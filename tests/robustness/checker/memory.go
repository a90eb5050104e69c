package main

// Item is what a call wrote or saw of one item of a namespace. The value is the ID of the write, or "" for no item.
type Item struct {
	Key      int
	Value    string
	Revision *int64
}

// Namespace holds the few items that the clients use. It is checked as one history, since its writes are atomic.
type Namespace [3]stored

type stored struct {
	value string
	// revision is as a thread's: the item's if exact, and otherwise below it.
	revision int64
	exact    bool
}

func (s stored) isAt(revision int64) bool {
	if s.value == "" {
		return revision == 0
	}
	return s.exact && revision == s.revision
}

// shows checks a revision that an answer gave, and learns it if it was not known.
func (s *stored) shows(revision *int64) bool {
	if revision == nil {
		return true
	}
	if s.value != "" && !s.exact && *revision > s.revision {
		s.revision, s.exact = *revision, true
	}
	return s.isAt(*revision)
}

func (n *Namespace) read(op Op) bool {
	for _, item := range op.Items {
		if n[item.Key].value != item.Value || !n[item.Key].shows(item.Revision) {
			return false
		}
	}
	return true
}

// write applies all of the items or none. The condition, and a conflict's revision, are those of the first.
func (n *Namespace) write(op Op) bool {
	first := &n[op.Items[0].Key]
	if op.Expected != nil && !first.isAt(*op.Expected) {
		return op.Outcome == "UNKNOWN" || (op.Outcome == "CONFLICT" && first.shows(op.Revision))
	}
	for _, item := range op.Items {
		one := &n[item.Key]
		if item.Value != "" {
			one.value, one.exact = item.Value, false
		}
		if !one.shows(item.Revision) { // A delete gives the revision that it has removed.
			return false
		}
		one.value = item.Value
	}
	return op.Outcome == "OK" || op.Outcome == "UNKNOWN"
}
