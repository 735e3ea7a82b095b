// Command task is what the tests' tasks run where a shell will not do.
//
//	task hold DIR      hold the task's GPUs, by locks in DIR, and its ports until $SCRATCH/done exists
//	task serve WARMUP  answer on the task's ports, with 503 at first, until SIGTERM
//	task meet URL      read FrameworkInfo.json at URL, and call every task that it lists
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	self  = os.Getenv("TASK_ROLE_NAME") + "-" + os.Getenv("TASK_INDEX")
	ready atomic.Bool
)

func main() {
	map[string]func(string){"hold": hold, "serve": serve, "meet": meet}[os.Args[1]](os.Args[2])
}

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func scratch(name string) string { return filepath.Join(os.Getenv("SCRATCH"), name) }

func await(done func() bool) {
	for !done() {
		time.Sleep(50 * time.Millisecond)
	}
}

func awaitDone() {
	await(func() bool { _, err := os.Stat(scratch("done")); return err == nil })
}

func ports(list string) (numbers []string) {
	for _, match := range regexp.MustCompile(`[:,](\d+)`).FindAllStringSubmatch(list, -1) {
		numbers = append(numbers, match[1])
	}
	return numbers
}

// listen answers with the task's name and version on each of its ports.
func listen() {
	for _, port := range ports(os.Getenv("CONTAINER_PORTS")) {
		go http.Serve(orExit(net.Listen("tcp", ":"+port)), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if !ready.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprintf(w, "%s v%s", self, os.Getenv("SERVICE_VERSION"))
		}))
	}
}

func hold(dir string) {
	mask := orExit(strconv.ParseInt(os.Getenv("CONTAINER_GPUS"), 10, 64))
	for gpu := range 63 {
		if mask>>gpu&1 == 0 {
			continue
		}
		path := filepath.Join(dir, fmt.Sprintf("%s-gpu%d", os.Getenv("NM_HOST"), gpu))
		lock := orExit(syscall.Open(path, os.O_CREATE|os.O_RDWR, 0o666))
		if err := syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			log.Fatalf("another task holds %s: %v", path, err)
		}
	}
	ready.Store(true)
	listen()
	fmt.Println("holding")
	awaitDone()
}

// serve notes in a journal, whose order is the true one, when it begins and ceases to be of use.
func serve(warmUp string) {
	journal := orExit(os.OpenFile(scratch("journal"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666))
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	listen()
	select {
	case <-time.After(orExit(time.ParseDuration(warmUp))):
	case <-stop:
		return
	}
	fmt.Fprintln(journal, "up", self, net.JoinHostPort(os.Getenv("CONTAINER_IP"), ports(os.Getenv("CONTAINER_PORTS"))[0]))
	ready.Store(true)
	<-stop
	fmt.Fprintln(journal, "down", self)
}

func meet(url string) {
	ready.Store(true)
	listen()
	var addresses []string
	await(func() bool { addresses = peers(url); return addresses != nil })
	for _, address := range addresses {
		await(func() bool {
			reply := get("http://" + address)
			if reply != nil {
				fmt.Printf("met %s\n", reply)
			}
			return reply != nil
		})
	}
	fmt.Println("met everyone")
	awaitDone()
}

// peers is nil until every task has an address.
func peers(url string) (addresses []string) {
	var info struct {
		AggregatedFrameworkStatus struct {
			AggregatedTaskRoleStatuses map[string]struct {
				TaskStatuses struct {
					TaskStatusArray []struct{ ContainerIP, ContainerPorts string }
				}
			}
		}
	}
	if json.Unmarshal(get(url), &info) != nil {
		return nil
	}
	for _, role := range info.AggregatedFrameworkStatus.AggregatedTaskRoleStatuses {
		for _, task := range role.TaskStatuses.TaskStatusArray {
			if task.ContainerIP == "" {
				return nil
			}
			addresses = append(addresses, net.JoinHostPort(task.ContainerIP, ports(task.ContainerPorts)[0]))
		}
	}
	return addresses
}

func get(url string) []byte {
	response, err := http.Get(url)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil
	}
	return body
}
