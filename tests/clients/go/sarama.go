package main

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

type ibm target

func (d ibm) producer(config *sarama.Config) sarama.SyncProducer {
	config.Producer.Return.Successes = true
	return must(sarama.NewSyncProducer([]string{d.bootstrap}, config))
}

func (d ibm) message(key, value string) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{
		Topic: d.topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value),
	}
}

func (d ibm) produce(_ context.Context, records [][2]string) {
	producer := d.producer(sarama.NewConfig())
	var messages []*sarama.ProducerMessage
	for _, record := range records {
		messages = append(messages, d.message(record[0], record[1]))
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

func (d ibm) consume(ctx context.Context, group, _ string) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	config.Consumer.Return.Errors = true
	consumer := must(sarama.NewConsumerGroup([]string{d.bootstrap}, group, config))
	go func() {
		for err := range consumer.Errors() {
			check(err)
		}
	}()
	// Each call lasts for one generation of the group.
	for ctx.Err() == nil {
		check(consumer.Consume(ctx, []string{d.topic}, d))
	}
	check(consumer.Close())
}

func (d ibm) Setup(session sarama.ConsumerGroupSession) error {
	printHolding(session.Claims()[d.topic])
	return nil
}

func (ibm) Cleanup(sarama.ConsumerGroupSession) error {
	printHolding(nil)
	return nil
}

func (ibm) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		printRecord(message.Partition, message.Offset, message.Key, message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}

func (d ibm) transact(_ context.Context, group string) {
	config := sarama.NewConfig()
	config.Producer.Transaction.ID = group
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Net.MaxOpenRequests = 1
	producer := d.producer(config)
	for _, txn := range transactions {
		check(producer.BeginTxn())
		for partition := range int32(2) {
			message := d.message(txn.name, txn.name)
			message.Partition = partition
			check(producer.SendMessages([]*sarama.ProducerMessage{message}))
		}
		offsets := []*sarama.PartitionOffsetMetadata{{Partition: 0, Offset: txn.offset, LeaderEpoch: -1}}
		check(producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{group: offsets}, group))
		if txn.commit {
			check(producer.CommitTxn())
		} else {
			check(producer.AbortTxn())
		}
	}
	check(producer.Close())
}
