import "@xyflow/react/dist/base.css";
import "./styles/theme.css";
import "./styles/base.css";
import "./styles/lists.css";
import "./styles/thread.css";
import "./styles/graph.css";
import "./styles/values.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { queries } from "./api";

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
