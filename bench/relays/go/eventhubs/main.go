// Microsoft's Go SDK. Partitions run side by side, and so do the keys of a batch; the checkpoint follows their delivery.
package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"relays/control"
	"relays/records"
)

const sendsAtOnce = 64

var (
	ctx         = context.Background()
	job         = control.ReadJob()
	checkpoints sync.Map
)

func main() {
	producer := control.Must(azeventhubs.NewProducerClientFromConnectionString(
		job.ConnectionString, job.Output, &azeventhubs.ProducerClientOptions{TLSConfig: job.TLS()}))
	consumer := control.Must(azeventhubs.NewConsumerClientFromConnectionString(
		job.ConnectionString, job.Input, azeventhubs.DefaultConsumerGroup,
		&azeventhubs.ConsumerClientOptions{TLSConfig: job.TLS()}))
	since := time.UnixMilli(job.SinceMs)
	options := azeventhubs.PartitionClientOptions{
		StartPosition: azeventhubs.StartPosition{EnqueuedTime: &since},
		Prefetch:      int32(3 * job.MaxBatchSize),
	}
	for _, id := range control.Must(consumer.GetEventHubProperties(ctx, nil)).PartitionIDs {
		go relay(id, control.Must(consumer.NewPartitionClient(id, &options)), producer)
	}
	control.Serve()
}

func relay(id string, partition *azeventhubs.PartitionClient, producer *azeventhubs.ProducerClient) {
	var splitter records.Splitter
	for {
		events := receive(partition)
		sendGroups(producer, group(events, &splitter))
		checkpoints.Store(id, events[len(events)-1].SequenceNumber)
	}
}

// receive waits for an event, and then up to the linger for a full batch.
func receive(partition *azeventhubs.PartitionClient) []*azeventhubs.ReceivedEventData {
	first := control.Must(partition.ReceiveEvents(ctx, 1, nil))
	lingering, cancel := context.WithTimeout(ctx, job.Linger())
	defer cancel()
	rest, err := partition.ReceiveEvents(lingering, job.MaxBatchSize-1, nil)
	if !errors.Is(err, context.DeadlineExceeded) {
		control.Check(err)
	}
	return append(first, rest...)
}

type record struct {
	body []byte
	// The offset of its event. Given no id, the SDK would make a UUID for every record.
	id *string
}

// A lane is the records that must arrive in order. Those with no key have one lane.
type lane struct {
	key     *string
	records []record
}

func group(events []*azeventhubs.ReceivedEventData, splitter *records.Splitter) map[string]*lane {
	if job.PerMessage == 0 {
		all := make([]record, len(events))
		for index, event := range events {
			all[index] = record{event.Body, &event.Offset}
		}
		return map[string]*lane{"": {records: all}}
	}
	lanes := map[string]*lane{}
	for _, event := range events {
		control.Check(splitter.Split(event.Body, func(key, body []byte) {
			own := lanes[string(key)]
			if own == nil {
				own = &lane{key: new(string(key))}
				lanes[*own.key] = own
			}
			own.records = append(own.records, record{body, &event.Offset})
		}))
	}
	return lanes
}

func sendGroups(producer *azeventhubs.ProducerClient, lanes map[string]*lane) {
	waiting := make(chan *lane, len(lanes))
	for _, each := range lanes {
		waiting <- each
	}
	close(waiting)
	var senders sync.WaitGroup
	for range min(sendsAtOnce, len(lanes)) {
		senders.Go(func() {
			for each := range waiting {
				send(producer, each)
			}
		})
	}
	senders.Wait()
}

// send goes in order, in batches as full as the link allows.
func send(producer *azeventhubs.ProducerClient, own *lane) {
	for rest := own.records; len(rest) > 0; {
		batch := control.Must(producer.NewEventDataBatch(ctx, &azeventhubs.EventDataBatchOptions{PartitionKey: own.key}))
		for ; len(rest) > 0; rest = rest[1:] {
			err := batch.AddEventData(&azeventhubs.EventData{Body: rest[0].body, MessageID: rest[0].id}, nil)
			if errors.Is(err, azeventhubs.ErrEventDataTooLarge) && batch.NumEvents() > 0 {
				break
			}
			control.Check(err)
		}
		control.Check(producer.SendEventDataBatch(ctx, batch, nil))
	}
}
