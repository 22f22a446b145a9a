package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz target

func (d franz) produce(ctx context.Context, records [][2]string) {
	client := must(kgo.NewClient(kgo.SeedBrokers(d.bootstrap), kgo.DefaultProduceTopic(d.topic)))
	defer client.Close()
	var batch []*kgo.Record
	for _, record := range records {
		batch = append(batch, kgo.KeyStringRecord(record[0], record[1]))
	}
	check(client.ProduceSync(ctx, batch...).FirstErr())
}

func (d franz) consume(ctx context.Context, group, protocol string) {
	held := map[int32]bool{}
	update := func(isGained bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, client *kgo.Client, changed map[string][]int32) {
			for _, partition := range changed[d.topic] {
				held[partition] = isGained
			}
			maps.DeleteFunc(held, func(_ int32, isHeld bool) bool { return !isHeld })
			if !isGained {
				// This takes the place of the library's own callback, which would commit.
				check(client.CommitUncommittedOffsets(context.Background()))
			}
			printHolding(slices.Sorted(maps.Keys(held)))
		}
	}
	client := must(kgo.NewClient(
		kgo.SeedBrokers(d.bootstrap),
		kgo.ConsumeTopics(d.topic),
		kgo.ConsumerGroup(group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.HeartbeatInterval(heartbeat),
		kgo.OnPartitionsAssigned(update(true)),
		kgo.OnPartitionsRevoked(update(false)),
		map[string]kgo.Opt{
			"eager":       kgo.Balancers(kgo.RangeBalancer()),
			"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
			"consumer":    kgo.ServerSideBalancer(),
		}[protocol],
	))
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { printRecord(r.Partition, r.Offset, r.Key, r.Value) })
	}
}

// This library puts only offsets that it has consumed into a transaction.
func (d franz) transact(ctx context.Context, group string) {
	session := must(kgo.NewGroupTransactSession(
		kgo.SeedBrokers(d.bootstrap),
		kgo.TransactionalID(group),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(group),
		kgo.FetchMaxWait(heartbeat),
		kgo.DefaultProduceTopic(d.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	))
	defer session.Close()
	for _, txn := range transactions {
		check(session.PollRecords(ctx, 1).Err())
		check(session.Begin())
		for partition := range int32(2) {
			record := kgo.KeyStringRecord(txn.name, txn.name)
			record.Partition = partition
			check(session.ProduceSync(ctx, record).FirstErr())
		}
		if must(session.End(ctx, kgo.TransactionEndTry(txn.commit))) != txn.commit {
			panic("transaction " + txn.name + " was aborted")
		}
	}
}
