// For the benchmark: firstrecord BOOTSTRAP TOPIC GROUP prints the offset of the first record that
// franz-go gets in a new group, and the microseconds from making the client until then.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	started := time.Now()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.ConsumerGroup(os.Args[3]))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for {
		fetches := client.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			log.Fatal(err)
		}
		if records := fetches.Records(); len(records) > 0 {
			fmt.Println(records[0].Offset, time.Since(started).Microseconds())
			return
		}
	}
}
