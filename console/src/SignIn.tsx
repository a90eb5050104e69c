import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { send, signIn, signOut, token } from "./api";
import { Empty, ErrorLine } from "./ui/parts";

export function SignIn() {
  const [secret, setSecret] = useState("");
  const [remember, setRemember] = useState(false);
  const check = useMutation({
    mutationFn: () => send("session", {}, secret.trim()),
    onSuccess: () => {
      signIn(secret.trim(), remember);
      location.reload();
    },
  });
  if (token()) {
    return (
      <Empty title="You have been signed out">
        <p>The server no longer takes your token. It may have been revoked, or have expired.</p>
        <button type="button" className="primary" onClick={signOut}>
          Sign in again
        </button>
      </Empty>
    );
  }
  return (
    <form
      className="card sign-in stack"
      onSubmit={(event) => {
        event.preventDefault();
        check.mutate();
      }}
    >
      <h1>Sign in</h1>
      <p className="muted">
        This server needs a token. Whoever runs it can make you one with <code>checkpointd token</code>.
      </p>
      <label className="field">
        Token
        <input type="password" required value={secret} onChange={(event) => setSecret(event.target.value)} />
      </label>
      <label className="check">
        <input type="checkbox" checked={remember} onChange={(event) => setRemember(event.target.checked)} />
        Stay signed in on this browser
      </label>
      <ErrorLine error={check.error} />
      <button type="submit" className="primary" disabled={check.isPending}>
        Sign in
      </button>
    </form>
  );
}
