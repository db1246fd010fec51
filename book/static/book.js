// A click on a figure opens it alone, at its full size, where a phone can zoom it.
addEventListener("DOMContentLoaded", () => {
  for (const image of document.querySelectorAll("article img[src*='_images/']:not(a img)")) {
    const link = Object.assign(document.createElement("a"), { href: image.src, title: "Enlarge" });
    link.className = "enlarge";
    image.replaceWith(link);
    link.append(image);
  }
});
