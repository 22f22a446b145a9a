package orders

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestARefusedOrderIsReportedAndNotStored(t *testing.T) {
	broker := startBroker(t, "--topic=orders:1")
	broker.post("faults", `{"api":"Produce","error":"TOPIC_AUTHORIZATION_FAILED"}`)

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Kafka), kgo.DefaultProduceTopic("orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	send := func(order string) error {
		return client.ProduceSync(t.Context(), kgo.StringRecord(order)).FirstErr()
	}
	if err := send("buy 100"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("the first order gave %v", err)
	}
	broker.delete("faults")
	if err := send("sell 40"); err != nil {
		t.Fatal(err)
	}

	var records []struct{ Value string }
	broker.get("topics/orders/records", &records)
	if len(records) != 1 || records[0].Value != "sell 40" {
		t.Fatalf("stored %v", records)
	}
}
