// Tests of TailAdmin's React dashboard, a Vite app with React Router.

import { expect, test } from '@playwright/test';

const heading = (page, name) => page.getByRole('heading', { name, exact: true }).first();

const pages = {
  '/blank': 'Blank Page',
  '/basic-tables': 'Basic Tables',
  '/alerts': 'Alerts',
  '/avatars': 'Avatars',
  '/badge': 'Badges',
  '/buttons': 'Buttons',
  '/images': 'Images',
  '/videos': 'Videos',
  '/line-chart': 'Line Chart',
  '/bar-chart': 'Bar Chart',
  '/no-such-page': 'ERROR',
};
for (const [path, name] of Object.entries(pages)) {
  test(`shows ${path}`, async ({ page }) => {
    await page.goto(path);
    await expect(heading(page, name)).toBeVisible();
  });
}

test('the dashboard lists recent orders', async ({ page }) => {
  await page.goto('/');
  await expect(heading(page, 'Recent Orders')).toBeVisible();
});

test('the sidebar leads from the dashboard to the profile', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('link', { name: 'User Profile' }).click();
  await expect(heading(page, 'Personal Information')).toBeVisible();
});

test('the profile opens its editor', async ({ page }) => {
  await page.goto('/profile');
  await page.getByRole('button', { name: 'Edit' }).first().click();
  await expect(heading(page, 'Edit Personal Information')).toBeVisible();
});

test('the calendar offers a new event', async ({ page }) => {
  await page.goto('/calendar');
  await page.getByRole('button', { name: 'Add Event +' }).click();
  await expect(page.getByText('Event Title')).toBeVisible();
});

test('a form field keeps what is typed', async ({ page }) => {
  await page.goto('/form-elements');
  await page.locator('#input').fill('hello');
  await expect(page.locator('#input')).toHaveValue('hello');
});

test('the form page has a drop zone', async ({ page }) => {
  await page.goto('/form-elements');
  await expect(page.getByText('Drag & Drop Files Here')).toBeVisible();
});

test('signing out leads to the sign-in form', async ({ page }) => {
  await page.goto('/blank');
  await page.getByRole('button', { name: 'Musharof' }).click();
  await page.getByRole('link', { name: 'Sign out' }).click();
  await expect(heading(page, 'Sign In')).toBeVisible();
});

test('sign-in links to sign-up', async ({ page }) => {
  await page.goto('/signin');
  await page.getByRole('link', { name: 'Sign Up' }).click();
  await expect(heading(page, 'Sign Up')).toBeVisible();
});

test('sign-up takes a name', async ({ page }) => {
  await page.goto('/signup');
  await page.getByPlaceholder('Enter your first name').fill('Ada');
  await expect(page.getByPlaceholder('Enter your first name')).toHaveValue('Ada');
});

test('the sidebar folds', async ({ page }) => {
  await page.goto('/blank');
  await page.getByRole('button', { name: 'Toggle Sidebar' }).click();
  await expect(page.getByText('User Profile')).toBeHidden();
});

test('the breadcrumb leads home', async ({ page }) => {
  await page.goto('/alerts');
  await page.getByRole('link', { name: 'Home' }).click();
  await expect(heading(page, 'Monthly Sales')).toBeVisible();
});
