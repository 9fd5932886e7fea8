const getElement = (id) => document.getElementById(id);

// `children` are nodes or strings, so that markup in the data is never parsed.
const createElement = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
};

const imageUrls = JSON.parse(getElement("image-data").textContent);
const IMAGE_NAME = /(\[image [0-9a-f]{12}\])/;
const IMAGE_PLACEHOLDER = "[Image not embedded: it is remote, was modified, or exceeds the report's size limit.]";

const createImage = (name) => {
  if (!imageUrls[name]) return createElement("span", { className: "muted" }, IMAGE_PLACEHOLDER);
  const image = createElement("img", { src: imageUrls[name], alt: name, tabIndex: 0, title: "Click to enlarge" });
  const toggleZoom = () => image.classList.toggle("zoomed");
  image.addEventListener("click", toggleZoom);
  image.addEventListener("keydown", ({ key }) => key === "Enter" && toggleZoom());
  return image;
};

// Replaces each image name in `text` with its image. `renderText` returns the nodes for the rest.
const renderWithImages = (text, renderText = (segment) => [segment]) =>
  text.split(IMAGE_NAME).flatMap((segment, index) => (index % 2 ? [createImage(segment)] : renderText(segment)));

for (const paragraph of document.querySelectorAll(".field p")) {
  if (IMAGE_NAME.test(paragraph.textContent)) paragraph.replaceChildren(...renderWithImages(paragraph.textContent));
}

const sections = document.querySelectorAll("section[data-name]");
if (sections.length > 1) {
  const links = [...sections].map(({ id, dataset }) => createElement("a", { href: `#${id}` }, dataset.name));
  document.querySelector("nav").append(...links);
}

for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", async () => {
    const fallback = getElement("copy-fallback");
    fallback.value = JSON.parse(button.nextElementSibling.textContent);
    try {
      await navigator.clipboard.writeText(fallback.value);
      fallback.hidden = true;
      getElement("copy-status").textContent = "Copied, as JSON.";
    } catch {
      fallback.hidden = false;
      fallback.focus();
      fallback.select();
      getElement("copy-status").textContent = "The browser denied clipboard access. Copy the selected text below.";
    }
  });
}

// The browser cannot scroll to a link's target inside a closed <details>.
const expandLinkTarget = (hash) => {
  const target = getElement(hash.slice(1));
  if (target?.id === "demonstrations") target.firstElementChild.open = true;
  for (let ancestor = target; ancestor; ancestor = ancestor.parentElement) {
    if (ancestor.tagName === "DETAILS") ancestor.open = true;
  }
};
addEventListener("click", ({ target }) => target.hash && expandLinkTarget(target.hash));
expandLinkTarget(location.hash);
