package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

var workloads = map[string]func() []float64{
	"spawn-task":    timed(50, spawnBatches),
	"chain":         timed(1_000_000, chain),
	"skynet":        timed(1_000_000, tree(10, 0)),
	"yield":         timed(25_000, yielders),
	"ping-pong":     timed(600_000, pingPong),
	"mpsc":          timed(15_000, fanIn),
	"timeout":       timed(15_000, timeouts),
	"sleepers":      sleepers,
	"blocking-256":  timed(15, burst),
	"fs-read":       timed(15_000, readFile),
	"echo-single":   timed(20_000, echo(1)),
	"echo-64":       timed(600, echo(64)),
	"fork-join":     timed(16_384, tree(2, 50*time.Microsecond)),
	"stall-block":   stall(block),
	"stall-compute": stall(compute),
	"lateness":      lateness,
	"memory":        parkedTasks,
	"idle":          idleWakeUps,
}

func spawnBatches(batches int) int {
	for range batches {
		check(sumOfTasks(10_000, func(index int) int { return index }) == sumBelow(10_000))
	}
	return batches * 10_000
}

func link(left, total int, done chan<- int) {
	if left == 0 {
		done <- total
	} else {
		go link(left-1, total+left, done)
	}
}

func chain(links int) int {
	done := make(chan int)
	go link(links-1, 0, done)
	check(<-done == sumBelow(links))
	return links
}

func tree(children int, work time.Duration) func(int) int {
	var node func(start, end int) int
	node = func(start, end int) int {
		if end-start == 1 {
			if work > 0 {
				compute(work)
			}
			return start
		}
		share := (end - start + children - 1) / children
		return sumOfTasks((end-start+share-1)/share, func(child int) int {
			return node(start+child*share, min(end, start+(child+1)*share))
		})
	}
	return func(leaves int) int {
		check(node(0, leaves) == sumBelow(leaves))
		return leaves
	}
}

func yielders(rounds int) int {
	return sumOfTasks(200, func(int) int {
		for range rounds {
			runtime.Gosched()
		}
		return rounds
	})
}

func pingPong(trips int) int {
	pings, pongs := make(chan int, 1), make(chan int, 1)
	go func() {
		for ball := range pings {
			pongs <- ball + 1
		}
	}()
	for ball := range trips {
		pings <- ball
		check(<-pongs == ball+1)
	}
	close(pings)
	return trips
}

func fanIn(each int) int {
	messages := make(chan int, 1024)
	for range 64 {
		go func() {
			for message := range each {
				messages <- message
			}
		}()
	}
	total := 0
	for range 64 * each {
		total += <-messages
	}
	check(total == 64*sumBelow(each))
	return 64 * each
}

func timeouts(each int) int {
	return sumOfTasks(64, func(int) int {
		for range each {
			timer := time.NewTimer(30 * time.Second)
			runtime.Gosched()
			check(timer.Stop())
		}
		return each
	})
}

func sleepers() []float64 {
	cpuForEachSleep := func(tasks int) float64 {
		before := usage()
		sleeps := sumOfTasks(tasks, func(int) int {
			for range 3 {
				time.Sleep(50*time.Millisecond + rand.N(50*time.Millisecond))
			}
			return 3
		})
		after := usage()
		cpu := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
		return float64(cpu) / float64(sleeps)
	}
	cpuForEachSleep(warmUp(scaled(100_000)))
	return []float64{cpuForEachSleep(scaled(100_000))}
}

func burst(bursts int) int {
	for range bursts {
		sumOfTasks(256, func(int) int {
			block(10 * time.Millisecond)
			return 1
		})
	}
	return bursts
}

func readFile(reads int) int {
	content := bytes.Repeat([]byte{'g'}, 4096)
	file := must(os.CreateTemp("", "versus"))
	defer os.Remove(file.Name())
	must(file.Write(content))
	for range reads {
		check(bytes.Equal(must(os.ReadFile(file.Name())), content))
	}
	return reads
}

func startEchoServer(connections int) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for range connections {
			stream := must(listener.Accept())
			go func() {
				var buffer [1024]byte
				for {
					length, err := stream.Read(buffer[:])
					if err != nil {
						return
					}
					must(stream.Write(buffer[:length]))
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func roundTrip(stream net.Conn, message []byte) {
	must(stream.Write(message))
	must(io.ReadFull(stream, message))
}

func echo(connections int) func(int) int {
	return func(trips int) int {
		server := startEchoServer(connections)
		return sumOfTasks(connections, func(int) int {
			stream, message := must(net.Dial("tcp", server)), make([]byte, 64)
			defer stream.Close()
			for range trips {
				roundTrip(stream, message)
			}
			return trips
		})
	}
}

// Only the timer is probed. An echo client would be a goroutine too, and stall with the server.
func stall(hog func(time.Duration)) func() []float64 {
	return func() []float64 {
		start, p99 := time.Now(), make(chan float64)
		go func() {
			var delays []float64
			for number := range 450 {
				due := start.Add(time.Duration(number+1) * time.Millisecond)
				time.Sleep(time.Until(due))
				delays = append(delays, float64(time.Since(due)))
			}
			p99 <- percentile(delays[50:], 0.99)
		}()
		time.Sleep(50 * time.Millisecond)
		sumOfTasks(2*runtime.GOMAXPROCS(0), func(int) int {
			hog(200 * time.Millisecond)
			return 1
		})
		return []float64{<-p99}
	}
}

func lateness() []float64 {
	var delays []float64
	for range scaled(300) {
		due := time.Now().Add(100 * time.Microsecond)
		time.Sleep(100 * time.Microsecond)
		delays = append(delays, float64(time.Since(due)))
	}
	return []float64{percentile(delays, 0.5)}
}

func parkedTasks() []float64 {
	var parked atomic.Int64
	never, count, before := make(chan int), scaled(1_000_000), usage()
	for range count {
		go func() {
			parked.Add(1)
			<-never
		}()
	}
	for parked.Load() < int64(count) {
		runtime.Gosched()
	}
	return []float64{float64(usage().Maxrss-before.Maxrss) * 1024 / float64(count)}
}

func idleWakeUps() []float64 {
	startEchoServer(1)
	go time.Sleep(time.Hour)
	sumOfTasks(1000, func(int) int { return 1 })
	time.Sleep(250 * time.Millisecond)
	before := usage()
	time.Sleep(2 * time.Second)
	return []float64{float64(usage().Nvcsw-before.Nvcsw-1) / 2}
}
