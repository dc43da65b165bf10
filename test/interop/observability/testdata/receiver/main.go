// Command receiver runs the OpenTelemetry Collector's OTLP receiver at the address
// in its argument, and prints each request that it accepts as a line of OTLP JSON.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory()
	config, settings := factory.CreateDefaultConfig(), receivertest.NewNopSettings(factory.Type())
	check(confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": os.Args[1]}).Unmarshal(config))
	traces := must(consumer.NewTraces(func(_ context.Context, t ptrace.Traces) error {
		return show(new(ptrace.JSONMarshaler).MarshalTraces(t))
	}))
	logs := must(consumer.NewLogs(func(_ context.Context, l plog.Logs) error { return show(new(plog.JSONMarshaler).MarshalLogs(l)) }))
	must(factory.CreateLogs(ctx, settings, config, logs)) // both signals share one server
	check(must(factory.CreateTraces(ctx, settings, config, traces)).Start(ctx, componenttest.NewNopHost()))
	fmt.Println("listening")
	must(io.Copy(io.Discard, os.Stdin)) // it ends with whoever started it
}

func show(text []byte, err error) error {
	if err == nil {
		_, err = fmt.Printf("%s\n", text)
	}
	return err
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
