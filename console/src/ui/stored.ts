import { useState } from "react";

/** State that outlives a reload. A component that changes the key must be mounted anew. */
export function useStored<T>(storage: Storage, key: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState<T>(() => JSON.parse(storage.getItem(key) ?? "null") ?? initial);
  return [
    value,
    (next) => {
      setValue(next);
      storage.setItem(key, JSON.stringify(next));
    },
  ];
}
