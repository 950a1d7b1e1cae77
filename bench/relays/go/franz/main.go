// franz-go, in a consumer group. Reading goes on while records are delivered, and each second the offsets are committed
// of the fetches that all replicas have. Its idempotent producer keeps the order.
package main

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"relays/control"
	"relays/records"
)

// The endpoint refuses a request of about 1 MB.
const maxRequestBytes = 1_040_000

var (
	ctx = context.Background()
	job = control.ReadJob()
)

// A poll is done once all that was made of its records is delivered.
type poll struct {
	undelivered sync.WaitGroup
	ends        map[int32]kgo.EpochOffset
}

func main() {
	client := control.Must(kgo.NewClient(
		kgo.SeedBrokers(job.Kafka.Brokers...),
		kgo.DialTLSConfig(job.TLS()),
		kgo.SASL(plain.Auth{User: "$ConnectionString", Pass: job.ConnectionString}.AsMechanism()),
		kgo.DisableClientMetrics(),
		kgo.ConsumerGroup(job.Kafka.Group),
		kgo.ConsumeTopics(job.Input),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(time.Second),
		kgo.FetchMaxPartitionBytes(int32(job.FetchBytes)),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(job.Linger()),
		kgo.MaxBufferedRecords(job.MaxBatchSize),
		kgo.BrokerMaxWriteBytes(maxRequestBytes),
	))
	polls := make(chan *poll, 64)
	go func() {
		var splitter records.Splitter
		for {
			polls <- relay(client, client.PollFetches(ctx), &splitter)
		}
	}()
	go func() {
		for each := range polls {
			each.undelivered.Wait()
			client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{job.Input: each.ends})
		}
	}()
	control.Serve()
}

func relay(client *kgo.Client, fetches kgo.Fetches, splitter *records.Splitter) *poll {
	control.Check(fetches.Err())
	own := &poll{ends: map[int32]kgo.EpochOffset{}}
	delivered := func(_ *kgo.Record, err error) {
		control.Check(err)
		own.undelivered.Done()
	}
	// One reading of the clock and one allocation serve many records.
	now := time.Now()
	var spare []kgo.Record
	produce := func(record *kgo.Record, key, value []byte) {
		*record = kgo.Record{Topic: job.Output, Key: key, Value: value, Timestamp: now}
		own.undelivered.Add(1)
		client.Produce(ctx, record, delivered)
	}
	produceNew := func(key, value []byte) {
		if len(spare) == 0 {
			spare = make([]kgo.Record, 128)
		}
		produce(&spare[0], key, value)
		spare = spare[1:]
	}
	fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
		if len(partition.Records) == 0 {
			return
		}
		last := partition.Records[len(partition.Records)-1]
		own.ends[partition.Partition] = kgo.EpochOffset{Epoch: last.LeaderEpoch, Offset: last.Offset + 1}
		for _, event := range partition.Records {
			if job.PerMessage == 0 {
				produce(event, event.Key, event.Value)
			} else {
				control.Check(splitter.Split(event.Value, produceNew))
			}
		}
	})
	return own
}
