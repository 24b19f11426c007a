// Runs before the first paint, so that a chosen theme doesn't flash.
document.documentElement.dataset.theme = localStorage.getItem("queuety-theme") ?? "";

addEventListener("click", (event) => {
  if (event.target.id !== "theme") return;
  const chosen = document.documentElement.dataset.theme;
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("queuety-theme", document.documentElement.dataset.theme);
});
