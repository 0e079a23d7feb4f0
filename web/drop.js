// Files that are dropped anywhere on the page go to the view in sight.

const hasFiles = (event) => event.dataTransfer?.types.includes("Files");

export function acceptDrops(view, onFiles) {
  // Whatever the view, a browser must not leave the console to show the file.
  const listen = (type, act) =>
    addEventListener(type, (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      view.classList.toggle("dropping", type === "dragover" && !view.hidden);
      if (!view.hidden) act?.([...event.dataTransfer.files]);
    });
  listen("dragover");
  listen("dragleave");
  listen("drop", (files) => files.length > 0 && onFiles(files));
}

export function acceptChoice(button, input, onFiles) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const files = [...input.files];
    input.value = ""; // so that the same file can be chosen again
    if (files.length > 0) onFiles(files);
  };
}
