// Drivers for franz-go and sarama. The first argument names the library, and the commands that
// follow it are described in ../README.md.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const heartbeat = 200 * time.Millisecond

var transactions = []struct {
	name   string
	offset int64
	commit bool
}{{"first", 1, true}, {"second", 2, true}, {"doomed", 3, false}}

type driver interface {
	produce(ctx context.Context, records [][2]string)
	consume(ctx context.Context, group, protocol string)
	transact(ctx context.Context, group string)
}

type target struct{ bootstrap, topic string }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	at := target{os.Args[3], os.Args[4]}
	library := map[string]driver{"franz-go": franz(at), "sarama": ibm(at)}[os.Args[1]]
	switch os.Args[2] {
	case "produce":
		library.produce(ctx, inputRecords())
	case "consume":
		library.consume(ctx, os.Args[5], os.Args[6])
	case "transact":
		library.transact(ctx, os.Args[5])
	default:
		log.Fatalf("unknown command %s", os.Args[2])
	}
}

func inputRecords() (records [][2]string) {
	for line := range strings.Lines(string(must(io.ReadAll(os.Stdin)))) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		records = append(records, [2]string{key, value})
	}
	return records
}

func printHolding(partitions []int32) {
	fmt.Println("holding", strings.Trim(fmt.Sprint(partitions), "[]"))
}

func printRecord(partition int32, offset int64, key, value []byte) {
	fmt.Printf("record %d %d %s %s\n", partition, offset, key, value)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
