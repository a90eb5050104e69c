import { Search, X } from "lucide-react";
import { useRef, useState } from "react";
import { adjust, type Parameters, useKeys } from "../location";

export const labelsOf = (parameters: Parameters): [string, string][] => JSON.parse(parameters.labels ?? "[]");

/** A cursor fits only the conditions that it was given for. */
export const refine = (changes: Parameters): void => adjust({ ...changes, after: undefined });

const setLabels = (labels: [string, string][]) => refine({ labels: labels.length ? JSON.stringify(labels) : "" });

/** One box for an id, a label's value or some words. `name=value` becomes a condition on a label. */
export function SearchBox({ parameters, placeholder }: { parameters: Parameters; placeholder: string }) {
  const [text, setText] = useState(parameters.q ?? "");
  const input = useRef<HTMLInputElement>(null);
  const labels = labelsOf(parameters);
  useKeys({ "/": () => input.current?.focus() });

  function search() {
    const [, name, value] = /^([\w.-]+)\s*=\s*([^=].*)$/.exec(text.trim()) ?? [];
    if (!(name && value)) return refine({ q: text.trim() });
    setLabels([...labels.filter(([other]) => other !== name), [name, value]]);
    refine({ q: "" });
    setText("");
  }

  return (
    <form
      className="search"
      onSubmit={(event) => {
        event.preventDefault();
        search();
      }}
    >
      <Search />
      {labels.map(([name, value]) => (
        <button
          key={name}
          type="button"
          className="chip"
          aria-label={`Remove the condition ${name}=${value}`}
          onClick={() => setLabels(labels.filter(([other]) => other !== name))}
        >
          <span className="muted">{name}</span> <span className="clip">{value}</span> <X />
        </button>
      ))}
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder={placeholder}
        value={text}
        onChange={(event) => {
          setText(event.target.value);
          if (!event.target.value) refine({ q: "" });
        }}
      />
      <kbd className="wide-only">/</kbd>
    </form>
  );
}
