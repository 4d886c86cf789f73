// Every page by its address, and the menu that leads to them.

import { aclsPage } from "../pages/acls.js";
import { connectionsPage } from "../pages/connections.js";
import { exchangePage } from "../pages/exchange.js";
import { bindingsPage, exchangesPage } from "../pages/exchanges.js";
import { groupPage } from "../pages/group.js";
import { groupsPage } from "../pages/groups.js";
import { namespacesPage } from "../pages/namespaces.js";
import { nodesPage } from "../pages/nodes.js";
import { overviewPage } from "../pages/overview.js";
import { policiesPage } from "../pages/policies.js";
import { queuePage } from "../pages/queue.js";
import { queuesPage } from "../pages/queues.js";
import { quotasPage } from "../pages/quotas.js";
import { receivePage } from "../pages/receive.js";
import { retainedPage } from "../pages/retained.js";
import { rolePage, rolesPage } from "../pages/roles.js";
import { routePage } from "../pages/route.js";
import { sendPage } from "../pages/send.js";
import { sessionsPage } from "../pages/sessions.js";
import { tailPage } from "../pages/tail.js";
import { topicPage } from "../pages/topic.js";
import { topicsPage } from "../pages/topics.js";
import { tracePage } from "../pages/trace.js";
import { userPage } from "../pages/user.js";
import { usersPage } from "../pages/users.js";
import { may } from "./rights.js";

export const PAGES = {
  "": overviewPage,
  queues: queuesPage,
  "queues/:queue/:tab?": queuePage,
  topics: topicsPage,
  "topics/:topic/:tab?": topicPage,
  groups: groupsPage,
  "groups/:topic/:group/:tab?": groupPage,
  exchanges: exchangesPage,
  "exchanges/:exchange/:tab?": exchangePage,
  bindings: bindingsPage,
  "policies/:tab?": policiesPage,
  retained: retainedPage,
  connections: connectionsPage,
  sessions: sessionsPage,
  send: sendPage,
  receive: receivePage,
  tail: tailPage,
  trace: tracePage,
  route: routePage,
  users: usersPage,
  "users/:user": userPage,
  roles: rolesPage,
  "roles/:role": rolePage,
  rules: aclsPage,
  quotas: quotasPage,
  namespaces: namespacesPage,
  nodes: nodesPage,
};

export const MENU = {
  "": { "": "Overview" },
  Messages: {
    queues: "Queues",
    topics: "Topics",
    groups: "Groups",
    exchanges: "Exchanges",
    bindings: "Bindings",
    policies: "Policies",
    retained: "Retained",
  },
  Clients: { connections: "Connections", sessions: "MQTT sessions" },
  Tools: {
    send: "Send",
    receive: "Receive",
    tail: "Tail",
    trace: "Trace",
    route: "Where would this go?",
  },
  Access: { users: "Users", roles: "Roles", rules: "Rules", quotas: "Quotas" },
  Broker: { namespaces: "Namespaces", nodes: "Nodes" },
};

/** The right that a page needs, to anything at all. */
const NEEDS = {
  retained: "read",
  send: "write",
  receive: "read",
  tail: "read",
  trace: "read",
  rules: "describe_acls",
  policies: "policies",
  quotas: "quotas",
};

export const isOffered = (view, page) => !Object.hasOwn(NEEDS, page) || may(view, NEEDS[page]);
