// Checker tests a recorded history for linearizability, one thread at a time.
//
//	checker HISTORY.jsonl TIMEOUT
//
// It prints a line for each thread that is not shown to be linearizable, and draws its history beside the file.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/anishathalye/porcupine"
)

var model = porcupine.NondeterministicModel{
	Init: func() []any { return []any{State{}} },
	Step: func(state, op, _ any) (next []any) {
		for _, one := range Step(state.(State), op.(Op)) {
			next = append(next, one)
		}
		return next
	},
	Equal: func(left, right any) bool { return left == right },
	DescribeOperation: func(op, _ any) string {
		text, _ := json.Marshal(op)
		return string(text)
	},
	DescribeState: func(state any) string { return fmt.Sprintf("%+v", state) },
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: checker HISTORY.jsonl TIMEOUT")
	}
	timeout, err := time.ParseDuration(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	threads, err := read(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for thread, history := range threads {
		result, info := porcupine.CheckOperationsVerbose(model.ToModel(), history, timeout)
		if result == porcupine.Ok {
			continue
		}
		drawing := filepath.Join(filepath.Dir(os.Args[1]), thread+".html")
		if err := porcupine.VisualizePath(model.ToModel(), info, drawing); err != nil {
			log.Fatal(err)
		}
		if result == porcupine.Unknown {
			fmt.Printf("%s: the checker timed out\n", thread)
		} else {
			fmt.Printf("%s: not linearizable, stuck near %s; see %s\n", thread, stuck(history, info), drawing)
		}
	}
}

// stuck describes the first call to return that the longest order could not take.
func stuck(history []porcupine.Operation, info porcupine.LinearizationInfo) string {
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	taken := map[int]bool{}
	for _, index := range longest {
		taken[index] = true
	}
	first := porcupine.Operation{Return: Never + 1}
	for index, op := range history {
		if !taken[index] && op.Return < first.Return {
			first = op
		}
	}
	return model.DescribeOperation(first.Input, nil)
}

func read(path string) (map[string][]porcupine.Operation, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	threads, decoder := map[string][]porcupine.Operation{}, json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	for decoder.More() {
		var op Op
		if err := decoder.Decode(&op); err != nil {
			return nil, err
		}
		if op.Outcome == "UNKNOWN" {
			op.Return = Never
		}
		entry := porcupine.Operation{ClientId: op.Client, Input: op, Call: op.Call, Return: op.Return}
		threads[op.Thread] = append(threads[op.Thread], entry)
	}
	return threads, nil
}
