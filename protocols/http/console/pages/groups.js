// The groups that read topics, with their lag.

import { badge, heading, link, noneSeen } from "../components/parts.js";
import { column, figure, listing } from "../components/table.js";

export function groupsPage(view) {
  const about = "Kafka consumer groups and shared groups, and how far behind each is.";
  return [heading("Groups", { about }), groupListing(view, "groups")];
}

export function groupListing(view, path, action) {
  const advice =
    "Kafka groups appear once they join or commit. Make a shared group on a topic's Groups tab.";
  return listing(view, {
    noun: "groups",
    path,
    action,
    key: (group) => `${group.topic} ${group.name}`,
    empty: () => noneSeen(view, "groups", "No groups yet", advice),
    columns: [
      column("Name", (group) => link(group.name, ["groups", group.topic, group.name]), "name"),
      column("Topic", (group) => link(group.topic, ["topics", group.topic]), "topic"),
      column(
        "Kind",
        (group) =>
          badge(
            group.kind === "kafka"
              ? `Kafka, ${group.state.toLowerCase()}`
              : `Shared, ${group.mode}`,
          ),
        "kind",
      ),
      figure("Lag", "backlog"),
      figure("Unacknowledged", "unacked"),
      figure("Consumers", "consumers"),
    ],
  });
}
