module rounds

go 1.25

require (
	github.com/IBM/sarama v1.62.0
	github.com/twmb/franz-go v1.22.3
	github.com/twmb/franz-go/pkg/kmsg v1.15.1
)
