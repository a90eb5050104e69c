import { Terminal } from "lucide-react";
import type { Step, Thread } from "../../model";
import { CopyButton } from "../../ui/parts";

/** The code that goes on from a thread's latest checkpoint, in the runtime that wrote it. */
function codeFor(thread: Thread, head: Step): string {
  const id = JSON.stringify(thread.id);
  const resumes = head.next.length > 0;
  const builder = `var config = RunnableConfig.builder().threadId(${id})`;
  const config = resumes ? `${builder}\n    .checkPointId(${JSON.stringify(head.id)}).build();` : `${builder}.build();`;
  switch (head.runtime) {
    case "langgraph-py":
      return `config = {"configurable": {"thread_id": ${id}}}\ngraph.invoke(${resumes ? "None" : "new_input"}, config)`;
    case "langgraph-js":
      return `const config = { configurable: { thread_id: ${id} } };\nawait graph.invoke(${resumes ? "null" : "newInput"}, config);`;
    case "langgraph4j":
      return `${builder}.build();\ngraph.invoke(${resumes ? "GraphInput.resume()" : "newInput"}, config);`;
    case "spring-ai-alibaba":
      return `${config}\ngraph.invoke(${resumes ? "Map.of()" : "newInput"}, config);`;
    default:
      return `state = client.get(${id}).values`;
  }
}

export function GoOn({ thread, step }: { thread: Thread; step: Step }) {
  const code = codeFor(thread, step);
  return (
    <section className="note stack tight" aria-label="How to go on">
      <div className="row">
        <Terminal /> <span className="grow">The console runs no node. Your application goes on from here with:</span>
        <CopyButton label="Copy the code" text={code} />
      </div>
      <pre>{code}</pre>
    </section>
  );
}
