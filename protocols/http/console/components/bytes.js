// A message's body, key and header values, as text, JSON or hex.

const SHOWN_CHARACTERS = 100_000; // a browser labours over more
const DUMPED_BYTES = 16_384;
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/g;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

/** The bytes that REST gives under `name`, or in base64 under `name_base64`. Null if neither. */
export function bytesAt(fields, name) {
  const [text, base64] = [fields[name] ?? null, fields[`${name}_base64`] ?? null];
  return text === null && base64 === null ? null : new Bytes(text, base64);
}

class Bytes {
  constructor(text, base64) {
    this.text = text;
    this.base64 = base64;
  }

  /** Valid UTF-8 is not always text: a small number's bytes, or protobuf's, are control codes. */
  get binary() {
    return this.text === null || this.text.slice(0, SHOWN_CHARACTERS).search(CONTROL) >= 0;
  }

  get isJson() {
    try {
      return this.text.length <= SHOWN_CHARACTERS && JSON.parse(this.text) instanceof Object;
    } catch {
      return false;
    }
  }

  /** The first so many bytes. */
  start(most = Infinity) {
    if (this.text !== null)
      return new TextEncoder().encode(this.text.slice(0, most)).slice(0, most);
    const characters = atob(this.base64.slice(0, 4 * Math.ceil(most / 3))).slice(0, most);
    return Uint8Array.from(characters, (each) => each.charCodeAt(0));
  }

  /** Gives `[text, whole]` in the form `text`, `json`, `hex`, or `dump` for hex with offsets. */
  as(form, most) {
    if (form === "hex" || form === "dump") {
      most ??= DUMPED_BYTES;
      const bytes = this.start(most + 1);
      return [(form === "hex" ? hex : dump)(bytes.slice(0, most)), bytes.length <= most];
    }
    if (form === "json" && this.isJson) return [indented(this.text), true];
    most ??= SHOWN_CHARACTERS;
    const text = this.text ?? new TextDecoder().decode(this.start(4 * most + 4));
    return [text.slice(0, most).replace(CONTROL, picture), text.length <= most];
  }

  toBase64() {
    const characters = () => Array.from(this.start(), (byte) => String.fromCharCode(byte));
    return this.base64 ?? btoa(characters().join(""));
  }
}

const digits = (number, width) => number.toString(16).padStart(width, "0");
const hex = (bytes) => Array.from(bytes, (byte) => digits(byte, 2)).join(" ");

/** Unicode's sign for a control code, such as ␀. */
const picture = (code) => String.fromCharCode(0x2400 + Math.min(code.charCodeAt(0), 0x21));

function dump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const some = bytes.slice(at, at + 16);
    const plain = String.fromCharCode(...some).replace(/[^ -~]/g, ".");
    lines.push(`${digits(at, 4)}  ${hex(some).padEnd(47)}  ${plain}`);
  }
  return lines.join("\n");
}

/** Token by token, since parsing would round long numbers and reorder keys. */
function indented(json) {
  let depth = 0;
  const newline = (change) => `\n${"  ".repeat(Math.min((depth += change), 40))}`;
  const spaced = (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline(0);
    return token === ":" ? ": " : token;
  };
  return json.match(JSON_TOKEN).map(spaced).join("");
}
