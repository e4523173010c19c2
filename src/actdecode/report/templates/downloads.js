"use strict";
// Points each download at what the page itself holds. Without scripts, the links lead into the results folder.
{
  const PNG_SCALE = 300 / 124; // dots per inch in print, over pixels per inch on the page
  const files = JSON.parse(document.getElementById("files").textContent);
  for (const link of document.querySelectorAll("a[data-file]")) {
    link.href = URL.createObjectURL(new Blob([files[link.dataset.file]], { type: "text/plain" }));
  }
  for (const figure of document.querySelectorAll("figure")) {
    const image = figure.querySelector("img"), png = figure.querySelector("a.png");
    const whole = Object.assign(new Image(), { src: image.src }); // a phone may be showing a narrower drawing
    figure.querySelector("a.svg").href = image.src;
    png.href = `#${figure.id}`;
    png.addEventListener("click", () => {
      const [width, height] = ["width", "height"].map((side) => Math.round(PNG_SCALE * image.getAttribute(side)));
      const canvas = Object.assign(document.createElement("canvas"), { width, height });
      canvas.getContext("2d").drawImage(whole, 0, 0, width, height);
      png.href = canvas.toDataURL();
    });
  }
}
