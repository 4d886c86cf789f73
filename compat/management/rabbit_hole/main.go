// Provisions a broker with rabbit-hole, and prints a line for each call: round URL.
// The calls, and the fields that are read back, include all that Terraform's provider relies on.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	rh "github.com/michaelklishin/rabbit-hole/v3"
)

const vhost = "go/shop"

type table = map[string]any

func failed(err error) bool {
	var refusal rh.ErrorResponse
	if errors.As(err, &refusal) {
		fmt.Println("refused", refusal.StatusCode, refusal.Message)
	} else if err != nil {
		fmt.Println("failed", err)
	}
	return err != nil
}

func did(response *http.Response, err error) {
	if !failed(err) {
		fmt.Println(response.StatusCode, response.Header.Get("Location"))
	}
}

// read prints the named fields of a value, or of each of a list's.
func read(label string, names string) func(any, error) {
	return func(value any, err error) {
		fmt.Print(label, " ")
		if failed(err) {
			return
		}
		text, _ := json.Marshal(value)
		var rows []table
		if json.Unmarshal(text, &rows) != nil {
			rows = make([]table, 1)
			json.Unmarshal(text, &rows[0])
		}
		for _, row := range rows {
			for _, name := range strings.Fields(names) {
				text, _ = json.Marshal(row[name])
				fmt.Printf("%s=%s ", name, text)
			}
		}
		fmt.Println()
	}
}

var bindings = []rh.BindingInfo{
	{Source: "events", Destination: "orders", DestinationType: "queue", RoutingKey: "order.#"},
	{Source: "events", Destination: "log", DestinationType: "queue"},
	{Source: "events", Destination: "spill", DestinationType: "exchange", RoutingKey: "a/b *"},
	{Source: "spill", Destination: "orders", DestinationType: "queue", Arguments: table{"x-match": "any", "kind": "rush"}},
}

func create(c *rh.Client) {
	did(c.PutVhost(vhost, rh.VhostSettings{Description: "The shop", DefaultQueueType: "quorum", Tags: []string{"prod"}}))
	did(c.PutVhostLimits(vhost, rh.VhostLimitsValues{"max-queues": 10}))
	did(c.PutUser("shop", rh.UserSettings{Password: "Secret-123", Tags: []string{"management"}}))
	did(c.PutUser("hashed", rh.UserSettings{PasswordHash: rh.Base64EncodedSaltedPasswordHashSHA256("short"), HashingAlgorithm: rh.HashingAlgorithmSHA256, Tags: []string{"monitoring"}}))
	did(c.PutUserLimits("shop", rh.UserLimitsValues{"max-connections": 7}))
	did(c.UpdatePermissionsIn(vhost, "shop", rh.Permissions{Configure: "^shop", Write: ".*", Read: "^orders$"}))
	did(c.UpdateTopicPermissionsIn(vhost, "shop", rh.TopicPermissions{Exchange: "events", Write: "^order\\.", Read: ".*"}))
	did(c.DeclareExchange(vhost, "spill", rh.ExchangeSettings{Type: "headers", Durable: true}))
	did(c.DeclareExchange(vhost, "events", rh.ExchangeSettings{Type: "topic", Durable: true, Arguments: table{"alternate-exchange": "spill", "team": "shop"}}))
	did(c.DeclareQueue(vhost, "orders", rh.QueueSettings{Durable: true, Arguments: table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1, "x-message-ttl": 600000}}))
	did(c.DeclareQueue(vhost, "log", rh.QueueSettings{Type: "stream", Durable: true}))
	did(c.DeclareQueue(vhost, "scratch", rh.QueueSettings{Type: "classic", AutoDelete: true}))
	for _, binding := range bindings {
		did(c.DeclareBinding(vhost, binding))
	}
	did(c.PutPolicy(vhost, "short", rh.Policy{Pattern: "^orders", ApplyTo: "queues", Priority: 2, Definition: table{"max-length": 5, "dead-letter-exchange": "spill"}}))
	did(c.PutOperatorPolicy(vhost, "cap", rh.OperatorPolicy{Pattern: ".*", ApplyTo: "queues", Definition: table{"max-length-bytes": 99999}}))
}

func refresh(c *rh.Client) {
	const policy, binding = "name vhost pattern apply-to priority definition", "source destination destination_type routing_key arguments properties_key vhost"
	read("vhost", "name description tags default_queue_type tracing")(c.GetVhost(vhost))
	read("vhost limits", "vhost value")(c.GetVhostLimits(vhost))
	read("user", "name tags")(c.GetUser("shop"))
	read("user limits", "user value")(c.GetUserLimits("shop"))
	read("permissions", "user vhost configure write read")(c.GetPermissionsIn(vhost, "shop"))
	read("topic permissions", "user vhost exchange write read")(c.GetTopicPermissionsIn(vhost, "shop"))
	read("exchange", "name vhost type durable auto_delete arguments")(c.GetExchange(vhost, "events"))
	for _, name := range []string{"orders", "log", "scratch"} {
		read("queue", "name vhost type durable auto_delete arguments")(c.GetQueue(vhost, name))
	}
	read("queues", "name type")(c.ListQueuesIn(vhost))
	read("page", "page_count filtered_count total_count")(c.PagedListQueuesWithParametersIn(vhost, url.Values{"page": {"1"}, "name": {"^(?!LOG)"}, "use_regex": {"true"}}))
	read("to a queue", binding)(c.ListQueueBindingsBetween(vhost, "spill", "orders"))
	read("to an exchange", binding)(c.ListExchangeBindingsBetween(vhost, "events", "spill"))
	read("bindings", binding)(c.ListBindingsIn(vhost))
	read("policy", policy)(c.GetPolicy(vhost, "short"))
	read("operator policy", policy)(c.GetOperatorPolicy(vhost, "cap"))
}

func inspect(c *rh.Client, address string) {
	read("overview", "rabbitmq_version")(c.Overview())
	read("nodes", "running")(c.ListNodes())
	read("vhosts", "")(c.ListVhosts())
	read("connections", "")(c.ListConnections())
	read("alarms", "status")(c.HealthCheckAlarms())
	read("listener", "status")(c.HealthCheckProtocolListener(rh.AMQP091))
	read("port", "status missing")(c.HealthCheckPortListener(1))
	read("definitions", "policies")(c.ListVhostDefinitions(vhost))
	read("all definitions", "")(c.ListDefinitions())
	monitor, _ := rh.NewClient(address, "hashed", "short")
	read("whoami", "name tags")(monitor.Whoami())
	did(monitor.DeleteVhost(vhost))
	shop, _ := rh.NewClient(address, "shop", "Secret-123")
	for _, key := range []string{"order.paid", "refund.paid"} {
		read("publish", "routed")(shop.PublishToExchange(vhost, "events", rh.PublishOptions{RoutingKey: key, Payload: "x", PayloadEncoding: "string", Properties: table{"delivery_mode": 2}}))
	}
	did(shop.PurgeQueue(vhost, "orders"))
	did(shop.DeleteQueue(vhost, "orders"))
}

func destroy(c *rh.Client) {
	for _, binding := range bindings {
		response, err := c.DeclareBinding(vhost, binding)
		if !failed(err) {
			location := strings.Split(response.Header.Get("Location"), "/")
			binding.PropertiesKey, _ = url.PathUnescape(location[len(location)-1])
			did(c.DeleteBinding(vhost, binding))
		}
	}
	did(c.DeleteOperatorPolicy(vhost, "cap"))
	did(c.DeletePolicy(vhost, "short"))
	did(c.DeleteQueue(vhost, "orders"))
	did(c.DeleteQueue(vhost, "log"))
	did(c.ClearTopicPermissionsIn(vhost, "shop"))
	did(c.DeleteExchange(vhost, "events"))
	did(c.ClearPermissionsIn(vhost, "shop"))
	did(c.DeleteUserLimits("shop", rh.UserLimits{"max-connections"}))
	did(c.DeleteVhostLimits(vhost, rh.VhostLimits{"max-connections", "max-queues"}))
	refresh(c)
	did(c.BulkDeleteUsers([]string{"hashed"}))
	did(c.DeleteUser("shop"))
	did(c.DeleteVhost(vhost))
	read("vhost", "name")(c.GetVhost(vhost))
}

func main() {
	c, _ := rh.NewClient(os.Args[1], "guest", "guest")
	for range 2 {
		create(c)
		refresh(c)
	}
	inspect(c, os.Args[1])
	destroy(c)
}
