// Thumbnail loading with limited concurrency. The server may have to decode them, and they must not occupy all of
// the browser's connections while a screenshot or a decision waits.

const MAX_CONCURRENT_LOADS = 3;
let pendingImages = [];
let activeLoadCount = 0;

// Loads `images` in order, replacing the current queue.
export function loadThumbnails(images) {
  pendingImages = [...images].reverse();
  loadNextImages();
}

function loadNextImages() {
  while (activeLoadCount < MAX_CONCURRENT_LOADS && pendingImages.length) {
    const image = pendingImages.pop();
    if (image.hasAttribute("src")) continue;
    image.src = image.dataset.src;
    if (image.complete) continue;
    activeLoadCount += 1;
    image.onload = image.onerror = () => {
      image.onload = image.onerror = null;
      activeLoadCount -= 1;
      loadNextImages();
    };
  }
}
