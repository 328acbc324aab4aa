// The workloads of ../workloads, as a Go programmer would write them, with the same sizes.
//
// Usage: versus-go WORKLOAD SCALE. It prints the figures of one run, one a line.
package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

var scale float64

func main() {
	if len(os.Args) != 3 || workloads[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: versus-go WORKLOAD SCALE")
		os.Exit(2)
	}
	scale = must(strconv.ParseFloat(os.Args[2], 64))
	for _, figure := range workloads[os.Args[1]]() {
		fmt.Println(figure)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(right bool) {
	if !right {
		panic("a wrong result")
	}
}

func scaled(count int) int { return max(1, int(math.Round(float64(count)*scale))) }

func warmUp(size int) int { return (size + 4) / 5 }

// timed gives the nanoseconds for each operation that body says it has made.
func timed(size int, body func(size int) int) func() []float64 {
	return func() []float64 {
		body(warmUp(scaled(size)))
		start := time.Now()
		operations := body(scaled(size))
		return []float64{float64(time.Since(start)) / float64(operations)}
	}
}

// sumOfTasks runs count goroutines, and adds up what they return.
func sumOfTasks(count int, task func(index int) int) int {
	var group sync.WaitGroup
	var total atomic.Int64
	group.Add(count)
	for index := range count {
		go func() {
			total.Add(int64(task(index)))
			group.Done()
		}()
	}
	group.Wait()
	return int(total.Load())
}

func sumBelow(count int) int { return count * (count - 1) / 2 }

func percentile(values []float64, fraction float64) float64 {
	slices.Sort(values)
	return values[max(1, int(math.Ceil(float64(len(values))*fraction)))-1]
}

func usage() (counted syscall.Rusage) {
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &counted) == nil)
	return counted
}

// A call that is not inlined is a point at which Go can preempt.
//
//go:noinline
func threadClock() time.Duration {
	const threadCPUTime = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadCPUTime, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

// compute burns that much CPU time. A goroutine may change threads between two readings of a
// thread's clock, or wait while another uses its thread, so only short steps are counted.
func compute(amount time.Duration) {
	for last := threadClock(); amount > 0; {
		for range 1000 {
		}
		now := threadClock()
		if step := now - last; step > 0 && step < 20*time.Microsecond {
			amount -= step
		}
		last = now
	}
}

// block holds the thread in a system call, as std::thread::sleep does.
func block(amount time.Duration) {
	left := syscall.NsecToTimespec(int64(amount))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}
