// A node's use of the object store.

import { count, size } from "../app/format.js";
import { badge, card, code, facts } from "./parts.js";

/** The counts are since the node started. Only an admin is told the `url`. */
export function objectStoreCard(status) {
  const requests = Object.entries(status.requests).map(([kind, made]) => {
    const failed = status.failures[kind] > 0 && `${count(status.failures[kind])} failed`;
    return [`${kind.toUpperCase()} requests`, [count(made), failed && badge(failed, "bad")]];
  });
  return card(
    "Object storage on this node",
    facts({
      Store: status.url !== "" && code(status.url),
      "Local bytes": size(status.local_bytes),
      "Remote bytes": size(status.remote_bytes),
      "Upload backlog": size(status.upload_backlog_bytes),
      Uploaded: size(status.uploaded_bytes),
      Downloaded: size(status.downloaded_bytes),
      ...Object.fromEntries(requests),
    }),
  );
}
