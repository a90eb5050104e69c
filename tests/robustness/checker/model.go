package main

import (
	"math"
	"strings"
)

// Never is the return time of a write whose outcome is unknown. It may take effect at any later point,
// which includes "after everything else", and that is the same as not at all.
const Never = math.MaxInt64 / 2

// Slack is how far, in nanoseconds, a server's idea of the database's clock may lag.
const Slack = 600_000_000

// Op is one call on one thread or namespace, with all its retries. A fork is two: "source" and "fork".
type Op struct {
	Thread, Kind, ID string
	Client           int
	Call, Return     int64

	Expected      *int64
	Writer, Lease string
	Keep          int
	TTL           int64

	// Outcome is "OK", "UNKNOWN" or the reason of a refusal.
	Outcome string
	// Doubt marks a refusal that followed an unanswered attempt, which may yet arrive. Late is that attempt.
	Doubt, Late bool
	Revision    *int64
	Head        *string
	Count       *int
	Receipt     *Receipt
	Created     bool
	Items       []Item
}

// Receipt is the record of one effect. Its arguments and its result are the IDs of the calls that gave them.
type Receipt struct{ Key, Arguments, Result string }

// deadline is a time that the server drew from its clock at some point during a call.
type deadline struct{ earliest, latest int64 }

func after(op Op) deadline {
	return deadline{op.Call + op.TTL - Slack, op.Return + op.TTL + Slack}
}

func (d deadline) mayHavePassed(op Op) bool { return op.Return >= d.earliest }
func (d deadline) mayLieAhead(op Op) bool   { return op.Call <= d.latest }

// State is a thread. Its history is a chain, which the head and the count determine.
type State struct {
	exists bool
	head   string // "?" until a fork of unknown outcome has been seen
	count  int    // -1 likewise
	// revision is the thread's if exact, and otherwise below it. It outlives a delete, since none comes back.
	revision int64
	exact    bool
	writer   string
	expiry   deadline
	lease    string
	leaseEnd deadline
	doubts   string
	// receipt is all that is used in the history of a receipt, which is checked apart from its thread's.
	receipt Receipt
	// items and doubts are all that is used in the history of a namespace.
	items Namespace
}

func (s State) erased() State {
	return State{revision: s.revision, lease: s.lease, leaseEnd: s.leaseEnd, doubts: s.doubts}
}

// Step gives every state that the thread can be in after op. None means that op is impossible.
func Step(s State, op Op) (next []State) {
	if op.Kind == "intent" || op.Kind == "result" {
		if s.receipt.record(op) {
			return []State{s}
		}
		return nil
	}
	if op.Late {
		if !strings.Contains(s.doubts, op.ID+",") {
			return nil
		}
		s.doubts = strings.Replace(s.doubts, op.ID+",", "", 1)
	}
	if op.Doubt {
		s.doubts += op.ID + ","
	}
	if op.Kind == "read items" || op.Kind == "write items" {
		if (op.Kind == "read items" && s.items.read(op)) || (op.Kind == "write items" && s.items.write(op)) {
			return []State{s}
		}
		return nil
	}
	var threads []State
	expires := s.expiry != deadline{}
	if !expires || s.expiry.mayLieAhead(op) {
		threads = append(threads, s)
	}
	if expires && s.expiry.mayHavePassed(op) {
		threads = append(threads, s.erased())
	}
	for _, thread := range threads {
		if s.lease != "" && s.leaseEnd.mayLieAhead(op) {
			next = append(next, apply(thread, op, s.lease)...)
		}
		if s.lease == "" || s.leaseEnd.mayHavePassed(op) {
			next = append(next, apply(thread, op, "")...)
		}
	}
	return next
}

// record holds that the first intent and the first result stay, and that every caller sees those.
func (r *Receipt) record(op Op) bool {
	if op.Kind == "intent" && r.Arguments == "" {
		r.Arguments = op.ID
	}
	if op.Kind == "result" && r.Result == "" {
		r.Result = op.ID
	}
	if op.Outcome != "OK" {
		return op.Outcome == "UNKNOWN"
	}
	if r.Key == "" {
		r.Key = op.Receipt.Key
	}
	seen := *op.Receipt
	if op.Created { // Its retry may show a result that came after it.
		seen.Result = r.Result
	}
	return seen == *r && op.Created == (r.Arguments == op.ID)
}

// apply takes the holder of the lease as the call saw it.
func apply(s State, op Op, holder string) []State {
	reason, ok := refusal(s, op, holder), false
	switch {
	case op.Outcome == "UNKNOWN" && reason != "OK":
		ok = true
	case op.Outcome != "UNKNOWN" && op.Outcome != reason:
	case reason == "OK":
		ok = s.accept(op, holder)
	default:
		ok = s.sees(op)
	}
	if !ok {
		return nil
	}
	return []State{s}
}

func refusal(s State, op Op, holder string) string {
	named := op.Lease
	switch op.Kind {
	case "list", "release":
		return "OK"
	case "source":
		if !s.exists {
			return "NOT_FOUND"
		}
		return "OK"
	case "acquire":
		named = ""
	case "fork":
		if s.exists {
			return "ALREADY_EXISTS"
		}
	}
	if named != "" && named != holder {
		return "LEASE_LOST"
	}
	if named == "" && holder != "" && op.Kind != "get" && op.Kind != "delete" && op.Kind != "prune" {
		return "LEASE_HELD"
	}
	unconditional := op.Expected == nil && op.Writer == ""
	if unconditional || (op.Writer != "" && op.Writer == s.writer) || (op.Expected != nil && s.isAt(*op.Expected)) {
		return "OK"
	}
	return "CONFLICT"
}

// isAt relies on clients expecting only revisions that an earlier call showed them.
func (s State) isAt(revision int64) bool {
	if !s.exists {
		return revision == 0
	}
	return s.exact && revision == s.revision
}

func (s *State) accept(op Op, holder string) bool {
	switch op.Kind {
	case "put":
		if !s.sees(Op{Head: op.Head}) { // the parent
			return false
		}
		s.exists, s.exact, s.head, s.writer, s.lease = true, false, op.ID, op.Writer, holder
		if s.count >= 0 {
			s.count++
		}
		if op.TTL > 0 {
			s.expiry = after(op)
		}
		return s.sees(Op{Revision: op.Revision})
	case "fork":
		s.exists, s.exact, s.head, s.count, s.lease = true, false, "?", -1, ""
	case "delete":
		existed := s.exists
		*s = s.erased()
		if op.Lease == "" {
			s.lease = ""
		}
		return op.Count == nil || (*op.Count == 1) == existed
	case "prune":
		if s.count < 0 {
			if op.Count != nil && *op.Count > 0 {
				s.count = op.Keep
			}
		} else {
			removed := max(0, s.count-op.Keep)
			if s.count -= removed; op.Count != nil && *op.Count != removed {
				return false
			}
		}
		return s.sees(Op{Revision: op.Revision})
	case "acquire":
		s.lease, s.leaseEnd = op.Lease, after(op)
	case "renew":
		s.leaseEnd = deadline{max(s.leaseEnd.earliest, after(op).earliest), max(s.leaseEnd.latest, after(op).latest)}
	case "release":
		if s.lease == op.Lease {
			s.lease = ""
		}
	}
	return s.sees(op)
}

// sees checks what an answer showed of the thread, and learns from it what was not known.
func (s *State) sees(op Op) bool {
	if op.Head != nil && s.head == "?" && *op.Head != "" {
		s.head = *op.Head
	}
	if op.Count != nil && s.count < 0 && *op.Count > 0 {
		s.count = *op.Count
	}
	if op.Revision != nil && s.exists && !s.exact && *op.Revision > s.revision {
		s.revision, s.exact = *op.Revision, true
	}
	return (op.Head == nil || *op.Head == s.head) &&
		(op.Count == nil || *op.Count == s.count) &&
		(op.Revision == nil || s.isAt(*op.Revision))
}
