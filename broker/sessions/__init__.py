"""Named subscribers that outlive their connections, with retained messages and wills."""
